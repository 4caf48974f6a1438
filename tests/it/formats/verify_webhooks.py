"""Verifies the signature of each request on standard input, and prints their payloads."""

import json
import sys

from standardwebhooks import Webhook

webhook = Webhook(sys.argv[1])
print(json.dumps([webhook.verify(request["body"], request["headers"]) for request in json.load(sys.stdin)]))
