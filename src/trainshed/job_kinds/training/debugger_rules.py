"""Describes Debugger and profiler rules, which are never evaluated here."""

from datetime import datetime
from typing import Any

NOT_EVALUATED = "rules are not evaluated, and their actions are never taken"


def rule_statuses(request: dict[str, Any], created: datetime | None) -> dict[str, Any]:
    """Reports every rule as Stopped.

    AWS has no status for "not evaluated". Stopped ends every wait, and claims no result.
    """
    return {
        f"{kind}RuleEvaluationStatuses": [
            {
                "RuleConfigurationName": rule["RuleConfigurationName"],
                "RuleEvaluationStatus": "Stopped",
                "StatusDetails": "Not evaluated: trainshed doesn't run Debugger or profiler rules.",
                "LastModifiedTime": created,
            }
            for rule in rules
        ]
        for kind in ("Debug", "Profiler")
        if (rules := request.get(f"{kind}RuleConfigurations"))
    }
