"""cknn's times beside those of its peers and its last release, for docs/performance.md."""
