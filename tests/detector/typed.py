"""What the tests of the commands score with, and on."""

from explorer.probes import queries

PROBE = queries.Probe("mp/raw", "soft_auc", 2)
TRAFFIC = [f"Where is order number {number}?" for number in range(60)]


def written(folder, lines):
    path = folder / "traffic.txt"
    path.write_text("\n".join(lines))
    return path
