// Send one run with Node's stock exporter, which reads the OTEL_* variables. The argument is http or proto.

const { trace } = require("@opentelemetry/api");
const { BatchSpanProcessor, NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");
const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${process.argv[2]}`);

const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
const tracer = trace.getTracer("app");
const agent = {
  "gen_ai.operation.name": "invoke_agent",
  "gen_ai.agent.name": "planner",
  "gen_ai.conversation.id": process.argv[3],
};
const tool = { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search" };

tracer.startActiveSpan("run", { attributes: agent }, (run) => {
  tracer.startSpan("call", { attributes: tool }).end();
  run.end();
});
provider.shutdown();
