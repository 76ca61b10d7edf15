"""200,000 messages through real Postfix, under kills, freezes, full disks and MTA restarts."""

import click
import numpy as np

from bench.common import print_table, train
from tests.rigs import soak
from tests.rigs.common import open_folder
from tests.rigs.mail import write_mbox

_FATES = ("plain", "tagged", "released", "held", "refused", "shared", "held by the MTA")


@click.command()
@click.option("--messages", default=200_000, type=click.IntRange(4000, 1_000_000))
@click.option("--pause", default=3.0, help="Seconds between two faults.")
def main(messages, pause):
    """The runs without kills have a fortieth as many messages each."""

    def row(name, count, disturbances, pause):
        report = soak.soak(rig, range(count), 20, disturbances, pause)
        thirds = np.array_split(report.memory * 3 if len(report.memory) < 3 else report.memory, 3)
        return [
            name,
            _listed(report.events),
            count,
            *(report.copies[fate] for fate in _FATES),
            _listed(report.doubles),
            report.deferrals,
            f"{report.seconds:.0f}",
            " / ".join(f"{np.median(part):.0f}" for part in thirds),
        ]

    with open_folder() as folder:
        mail = ([write_mbox(folder / label, 200, label == "spam")] for label in ("ham", "spam"))
        train(folder / "trained", *mail, "--no-starter")
        with soak.rig(folder, folder / "trained", messages) as rig:
            few = max(messages // 40, 1000)
            runs = [
                ("Calm", few, soak.calm, 1),
                ("Reloads", few, soak.reloads, 1),
                ("Full disks", few, soak.full_disks, 1),
                ("Faults", messages, soak.faults, pause),
            ]
            header = ["Run", "Events", "Messages", *(fate[0].upper() + fate[1:] for fate in _FATES)]
            header += ["Doubled", "Deferrals", "Seconds", "PSS by thirds, MB"]
            print_table(header, (row(*run) for run in runs))
            for text, count in soak.complaints(rig.daemon).most_common():
                click.echo(f"{count:6} {text}", err=True)


def _listed(counts):
    return ", ".join(f"{count} {name}" for name, count in counts.items()) or "none"


if __name__ == "__main__":
    main()
