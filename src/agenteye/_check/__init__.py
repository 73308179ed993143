"""`agenteye check`: mistakes in how an agent was instrumented."""
