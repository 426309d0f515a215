import os

# `.ci/deploy` builds and deploys what these look at.
collect_ignore = [] if os.environ.get("HOLDALL_TEST_MINISTACK") else ["on_ministack"]
