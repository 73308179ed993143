"""The `check` command."""

import typer

from agenteye._base.inert import printable
from agenteye._base.wording import plural
from agenteye._cli import output
from agenteye._cli.options import AsJson, Home, Server, filtered
from agenteye._cli.reading import reading
from agenteye._reports import checks
from agenteye.read import FilterKeywords


@filtered
def check(filters: FilterKeywords, as_json: AsJson = False, home: Home = None, server: Server = None) -> None:
    """Look for instrumentation mistakes. Exits 1 on a fault; warnings do not count."""
    format_ = output.format_of(as_json, False)
    with reading(home, server) as reader:
        report = checks.checked(reader, **filters)
        faults = sum(finding["severity"] == "fault" for finding in report.findings)
        if format_ == "json":
            output.print_rows(report.findings, format_, [])
        else:
            for finding in report.findings:
                severity = output.paint(
                    finding["severity"], "red" if finding["severity"] == "fault" else "yellow"
                )
                print(f"{severity}: {finding['title']} ({finding['count']:,})")
                print(f"  example: {printable(finding['example'])}\n  fix: {finding['fix']}\n")
            checked = f"{plural(report.events, 'event')} in {plural(report.sessions, 'session')}"
            found = f"{plural(faults, 'fault')}, {plural(len(report.findings) - faults, 'warning')}"
            print(f"Checked {checked}: {found}.")
    if faults:
        raise typer.Exit(1)
