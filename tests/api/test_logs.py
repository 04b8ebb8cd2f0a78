import pytest
from support.jobs import LOG_GROUP, Trainer, refusal

LINES = [f"line {number} {'even' if number % 2 == 0 else 'odd one'}" for number in range(25_000)]


@pytest.fixture(scope="module")
def chatty(server):
    script = """
        if os.environ["SM_CURRENT_HOST"] == "algo-2": print("line other"); sys.exit()
        for n in range(25_000):
            print("line", n, "even" if n % 2 == 0 else "odd one")
            if n % 5000 == 4999: time.sleep(0.05)
    """
    return Trainer(server).run(script, ResourceConfig={"InstanceCount": 2})


@pytest.fixture
def logs(server):
    return server.client("logs")


@pytest.fixture
def stream(logs, chatty):
    found = logs.describe_log_streams(logGroupName=LOG_GROUP, logStreamNamePrefix=chatty.name)
    return {"logGroupName": LOG_GROUP, "logStreamName": found["logStreams"][0]["logStreamName"]}


def read_all(logs, direction, **query):
    pages, token = [], {}
    while True:
        page = logs.get_log_events(**query, **token)
        if page[direction] == token.get("nextToken"):
            pages = pages if direction == "nextForwardToken" else reversed(pages)
            return [event for page in pages for event in page]
        pages.append(page["events"])
        token = {"nextToken": page[direction]}


def messages(events):
    return [event["message"] for event in events if event["message"].startswith("line")]


def test_each_host_has_a_stream(logs, chatty):
    pages = logs.get_paginator("describe_log_streams").paginate(
        logGroupName=LOG_GROUP, logStreamNamePrefix=chatty.name, PaginationConfig={"PageSize": 1}
    )
    names = [name.rpartition("-")[0] for name in pages.search("logStreams[].logStreamName")]
    assert names == [f"{chatty.name}/algo-1", f"{chatty.name}/algo-2"]
    groups = logs.describe_log_groups(logGroupNamePrefix="/aws/sagemaker/Training")["logGroups"]
    assert [group["logGroupName"] for group in groups] == [LOG_GROUP]


def test_pages_hold_every_line_once_in_either_direction(logs, stream):
    forwards = read_all(logs, "nextForwardToken", startFromHead=True, **stream)
    backwards = read_all(logs, "nextBackwardToken", limit=7001, **stream)
    assert messages(forwards) == messages(backwards) == LINES
    times = [event["timestamp"] for event in forwards]
    assert times == sorted(times)
    start, end = times[6000], times[-1]
    window = read_all(
        logs, "nextForwardToken", startFromHead=True, startTime=start, endTime=end, **stream
    )
    assert window == [event for event in forwards if start <= event["timestamp"] < end]


@pytest.mark.parametrize(
    ("pattern", "keeps"),
    [
        ("", lambda line: True),
        ("999 odd", lambda line: "999" in line and "odd" in line),
        ('"7 odd one"', lambda line: "7 odd one" in line),
        ("?1234 ?other", lambda line: "1234" in line or "other" in line),
        ("line -odd", lambda line: "odd" not in line),
    ],
)
def test_filtering_pages_across_streams(logs, chatty, pattern, keeps):
    pages = logs.get_paginator("filter_log_events").paginate(
        logGroupName=LOG_GROUP, logStreamNamePrefix=chatty.name, filterPattern=pattern, limit=4999
    )
    found = messages(pages.search("events[]"))
    assert sorted(found) == sorted(filter(keeps, [*LINES, "line other"]))


def test_bad_queries_get_awss_errors(logs, stream):
    get, search = logs.get_log_events, logs.filter_log_events
    assert "ResourceNotFound" in refusal(logs.describe_log_streams, logGroupName="/none")
    assert "ResourceNotFound" in refusal(get, **stream | {"logStreamName": "none"})
    assert "InvalidParameter" in refusal(get, **stream, nextToken="nonsense")
    assert "does not offer" in refusal(search, logGroupName=LOG_GROUP, filterPattern="{ $.a = 1 }")
    assert "unclosed quote" in refusal(search, logGroupName=LOG_GROUP, filterPattern='"open')


def test_odd_output_is_kept_as_text(trainer):
    script = r"os.write(1, b'\xff\x00 bytes\r\n\n' + b'x' * 600_000 + b'\nno newline')"
    lines = [line for line in trainer.run(script).lines() if not line.startswith("[trainshed]")]
    assert lines[-6:-4] == ["\ufffd\x00 bytes", ""]
    assert ("".join(lines[-4:-1]), lines[-1]) == ("x" * 600_000, "no newline")
