"""docs/shards.md runs, and prints what it shows."""

import re

from cluster import LOOPBACK
from test_guides import follow, read_guide


def test_guide(db, shards):
    def on_each_shard(block):
        return "".join(f'\\connect "{shard.conninfo}"\n{block[0]}' for shard in shards)

    db.drop_everything()
    guide = read_guide("shards").partition("## postgres_fdw")[2]
    guide = re.sub(r"(?s)-- On each shard\n.*?(?=```)", on_each_shard, guide)
    for number, shard in enumerate(shards):
        guide = guide.replace(f"'db{number}', port '5432'", f"'{LOOPBACK}', port '{shard.port}'")
        guide = guide.replace(f"'secret{number}'", f"'{shard.password}'")
    assert re.findall(r"host '(.*?)'", guide) == [LOOPBACK] * len(shards)
    follow(guide)
