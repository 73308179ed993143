"""The tool definitions that every scripted request carries."""

_TOOLS = {
    "get_order": ("Look up an order's state, items and parcel.", "order"),
    "search_orders": ("Find the customer's orders by a word in their items.", "text"),
    "track_parcel": ("Ask the carrier where a parcel is.", "parcel"),
    "issue_refund": ("Pay an order back to the customer.", "order amount_usd"),
    "count_returns": ("Count the returns of the last days.", "days"),
    "read_invoice": ("Read a supplier's invoice.", "id"),
    "post_entry": ("Post an invoice to the ledger.", "invoice amount"),
    "run_sql": ("Run one statement on the analytics database.", "sql"),
    "archive_table": ("Move a table to cold storage.", "table"),
    "get_alert": ("Read a service's newest alert.", "service"),
    "delegate": ("Have specialists follow leads side by side.", "to"),
    "search_logs": ("Search a service's logs.", "service level since until"),
    "query_metrics": ("Compare a metric before and after the last deploy.", "query"),
    "git_diff": ("Show what changed between two releases.", "range"),
    "roll_back": ("Deploy an earlier release of a service.", "service to"),
    "get_build": ("Look up how long a build took.", "build"),
    "read_log": ("Read a build's whole log.", "build"),
    "read_file": ("Read a file of the repository.", "path"),
    "edit_file": ("Replace a text in a file.", "path old new"),
    "run": ("Run a command in the repository.", "command"),
}

DEFINITIONS = [
    {
        "name": name,
        "description": description,
        "input_schema": {
            "type": "object",
            "properties": {parameter: {"type": "string"} for parameter in parameters.split()},
        },
    }
    for name, (description, parameters) in _TOOLS.items()
]
