"""Writes the botocore data that sends STS calls to our server.

The SageMaker SDKs name STS's real address explicitly, which beats AWS_ENDPOINT_URL. A rule set on
AWS_DATA_PATH is consulted last and beats both.
"""

import json

STS_RULES_FILE = "sts/2011-06-15/endpoint-rule-set-1.json"


def sts_rules(endpoint: str) -> str:
    region = {"builtIn": "AWS::Region", "required": False, "type": "String"}
    always = {
        "type": "endpoint",
        "conditions": [],
        "endpoint": {"url": endpoint, "properties": {}, "headers": {}},
    }
    return json.dumps({"version": "1.0", "parameters": {"Region": region}, "rules": [always]})
