"""Run an app again, and answer its model calls and tools from a recorded session.

`run` is `agenteye.replay()`. It reads a `case` as a `recording`. Its `model_calls` are found there by
`matching` and get `replies`; its `tool_calls` get `results`; and both tell `progress` of a difference.
`safety` keeps real tools from running, and `playing` is the work of the command.
"""
