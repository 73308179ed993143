"""The `diagnose` command."""

from typing import Annotated

from typer import Argument, Exit, Option

from agenteye._cli import output
from agenteye._cli.options import DEFAULT_LIMIT, AsCsv, AsJson, Home, Limit, Server, filtered
from agenteye._cli.reading import print_list, progress, reading
from agenteye._cli.views import diagnosis_view
from agenteye.read import FilterKeywords

_FAIL_IF_HELP = "Exit with 1 if this holds, like 'loop>0', 'sessions>5%' or 'wasted_usd>2'. May be repeated."


@filtered
def diagnose(
    filters: FilterKeywords,
    session_id: Annotated[
        str | None, Argument(metavar="[SESSION]", help="Only this session, with what filled its context.")
    ] = None,
    fail_if: Annotated[list[str] | None, Option(metavar="CONDITION", help=_FAIL_IF_HELP)] = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
    home: Home = None,
    server: Server = None,
) -> None:
    """Name what went wrong, why, and what it cost: loops, cache misses, bloat, cut replies and deaths."""
    format_ = output.format_of(as_json, as_csv)
    gates = diagnosis_view.parse_gates(fail_if or [])
    with reading(home, server) as reader:
        if session_id is not None:
            session_id = reader.session(session_id).session_id
            filters["session"] = [session_id]
        with progress("Diagnosing", "sessions") as advance:
            findings, sessions = reader.findings.diagnosis(progress=advance, **filters)
        if format_ != "table" or not sessions:
            print_list(
                reader,
                findings,
                "findings" if sessions else "sessions",
                filters,
                limit=limit,
                format_=format_,
                columns=[],
            )
        else:
            diagnosis_view.print_causes(findings, sessions, limit)
            if session_id is not None:
                diagnosis_view.print_context(reader.findings.context_shares(session_id))
        has_failed = diagnosis_view.report_gates(gates, findings, sessions)
    if has_failed:
        raise Exit(1)
