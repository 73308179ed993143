"""Follow the chain of seals, from the newest back to the first."""

from collections.abc import Iterator
from pathlib import Path

from agenteye._audit import seal_file
from agenteye._audit.report import Report
from agenteye._audit.seal_file import BadSeal, Fingerprint, Incomplete, Seal
from agenteye._base.errors import UserError
from agenteye._base.quantities import micros_of


def follow(folder: Path, key_file: Path, report: Report) -> Iterator[tuple[Seal, list[Fingerprint]]]:
    """Each sound seal with its events. What is wrong with the chain itself goes into the report."""
    key = seal_file.public_key(key_file)
    later: Seal | None = None
    expected = None  # The number of the next file, since sealers skip none.
    is_broken = False  # Between `later` and here, in a way that has been reported.
    for number, path in seal_file.newest_first(folder):
        if expected is not None and number != expected:
            _report_missing(report, number + 1, expected)
            is_broken = True
        expected = number - 1
        try:
            seal = seal_file.read_seal(path, key)
            events = seal.fingerprints()
        except Incomplete as error:
            if later is None and path.stat().st_size:
                report.fault(f"{path.name} {error}. If its sealer was killed, seal again")
            continue
        except BadSeal as error:
            report.fault(f"{path.name} {error}")
            is_broken = True
            continue
        if later and not is_broken and later.header.previous != seal.hash:
            if later.header.after == seal.header.after:  # Two sealers at once, and `later` covers it.
                continue
            _report_unlinked(report, later)
        report.seals += 1
        report.first_sealed_at = micros_of(seal.header.sealed_at)
        report.last_sealed_at = report.last_sealed_at or report.first_sealed_at
        later, is_broken = seal, False
        yield seal, events
    if expected:
        _report_missing(report, 1, expected)
    elif later and later.header.previous and not is_broken:
        _report_unlinked(report, later)
    if not report.seals and not report.fault_count:
        raise UserError(f"There are no seals in {folder}.")


def _report_missing(report: Report, first: int, last: int) -> None:
    which = f"Seal {first} is" if first == last else f"Seals {first} to {last} are"
    report.fault(f"{which} missing from the chain")


def _report_unlinked(report: Report, later: Seal) -> None:
    report.fault(f"The seal that {later.path.name} follows is missing from the chain")
