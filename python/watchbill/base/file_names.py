"""The names of watchbill's own files that `workdir` writes and `observing` must pass over."""

MADE_RECORD = ".placed.json"
MARKER = "polaris_step_complete.log"
RUN_FILES = ("_events.jsonl", "_results.json", "_output_for_pr.md")  # after the suite's name
