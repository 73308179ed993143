"""Run an app again, and answer its model calls and tools from a recorded session.

`run` is `agenteye.replay()`. It reads a `case` as a `recording`, and finds each call in that by `matching`.
`replies` makes what a client gets, and `results` what a tool returns. `safety` keeps real tools from running.
"""
