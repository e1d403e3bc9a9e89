"""From spans, log files and apps' replies to interactions. Only `dialects` knows any vendor."""
