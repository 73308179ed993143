"""Record the calls of providers' clients, at the point where each attempt leaves for the network.

`switch` puts the `hooks` into the libraries. A hook that sees a request on one of the `routes` makes a `call`
of it, which writes the events from its `request` and its `response`. `announced` keeps a call that the app
records too from counting twice. Outside any agent, `turns` and `conversations` find where a call belongs.
"""
