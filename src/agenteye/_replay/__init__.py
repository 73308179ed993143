"""Run an app again, and answer its model calls and tools from a recorded session.

`run` is `agenteye.replay()`. It reads a `case` as a `recording`. Its `model_calls` are found there by
`matching` and get `replies`; its `tool_calls` get `results`; and both tell `progress` of a difference.
`safety` tells which tools would really run, `holding` takes over the process, and `playing` is the command.
"""
