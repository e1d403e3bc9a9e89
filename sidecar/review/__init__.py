"""The review queue, with its triage and its audits, and the miss rate that the audits give."""
