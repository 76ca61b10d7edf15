"""The web console: pages and a JSON API over the same operations, which are thin over `Site`."""
