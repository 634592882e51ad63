"""A Citus coordinator's connection, with the same rows on its workers and in a table of its own."""

from sharded import COLUMNS, QUERIES, ROWS, Twins, make_rows


class Distributed(Twins):
    LOGGED_SELECT = r"LOG: .*?: (SELECT .* FROM \(?trial\.train_\d+ .*)"

    def __init__(self, nodes):
        super().__init__(nodes[1:], nodes[0])

    def load(self, count=ROWS, by="tenant"):
        """With no column to distribute by, "train" is a reference table."""
        self.create_table("whole", COLUMNS, make_rows(count, 2, seed=1))
        self.create_table("queries", COLUMNS, make_rows(QUERIES, 2, seed=2))
        self.spread(COLUMNS, by)

    def spread(self, columns, by="part"):
        """Copy "whole" to "train"."""
        self.run(f"CREATE TABLE train ({columns}); INSERT INTO train TABLE whole")
        self.distribute("train", by)
        self.run("ANALYZE train")

    def distribute(self, table, by):
        if by:
            self.call("create_distributed_table", table, by)
        else:
            self.call("create_reference_table", table)
        self.call("truncate_local_data_after_distributing_table", table)
