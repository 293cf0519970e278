"""An exec credential plugin. It returns the status in the file that it is given, and logs each request beside it."""

import json
import os
import sys
from pathlib import Path

status = Path(sys.argv[1])
request = os.environ["KUBERNETES_EXEC_INFO"]
with status.with_suffix(".requests").open("a") as requests:
    print(request.strip(), file=requests)
print(os.environ.get("PROMPT", ""), file=sys.stderr)
print(json.dumps(json.loads(request) | {"status": json.loads(status.read_text())}))
