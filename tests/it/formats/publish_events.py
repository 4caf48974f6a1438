"""Publishes each payload on standard input in both modes and both orders, and prints the statuses."""

import json
import sys
from urllib.request import Request, urlopen

from cloudevents.core.bindings.http import HTTPMessage, to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent


def post(message: HTTPMessage) -> int:
    url, key = sys.argv[1:]
    headers = {**message.headers, "Authorization": f"Bearer {key}"}
    with urlopen(Request(url, message.body, headers)) as reply:
        return reply.status


statuses: list[int] = []
for data in json.load(sys.stdin):
    for modes in [(to_binary_event, to_structured_event), (to_structured_event, to_binary_event)]:
        attributes = {
            "id": str(len(statuses)),
            "source": "https://shop.example/till",
            "type": "order.paid",
            "subject": 'Ünï 100% "x"',
            "datacontenttype": "text/plain" if isinstance(data, str) else "application/json",
        }
        event = CloudEvent(attributes, data)
        statuses += [post(encode(event)) for encode in modes]
print(json.dumps(statuses))
