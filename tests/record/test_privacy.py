import copy
import json
import re
from datetime import date
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agenteye
from agenteye._model.content import is_content
from agenteye._model.secrets import mask_text
from tests.commands import command
from tests.record.programs import published

# Put together here, so that no scanner takes this file for a leak.
BODY = "FAKEfake0123456789FAKEfake"
KEY = "sk-" + "ant-api03-" + BODY
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----%s-----END RSA PRIVATE KEY-----"


def test_a_key_reaches_no_byte_under_the_folder_and_the_callers_objects_are_untouched(home, written):
    class Client:
        def __str__(self):
            return f"Client(key={KEY})"

    agenteye.configure(redact=agenteye.mask_secrets, flush_interval=600)
    harmless = {"author": "a" * 30, "max_tokens": 1024, "next_page_token": "abcdef0123456789"}
    payload = {"headers": {"X-Api-Key": BODY}, "url": f"postgres://app:{BODY}@db/x", **harmless}
    before = copy.deepcopy(payload)
    with (
        pytest.raises(ValueError, match=KEY),
        agenteye.tool("t", input=payload, api_key=BODY, client=Client()),
    ):
        raise ValueError(f"bad key {KEY}")
    on_disk = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert on_disk.count(b"\n") == 2
    assert BODY.encode() not in on_disk
    assert payload == before
    assert written()[0]["input"] == harmless | {
        "headers": {"X-Api-Key": "[masked]"},
        "url": "postgres://app:[masked]@db/x",
    }


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        *(
            (f"use {prefix}%s.", BODY)
            for prefix in ("sk-", "ghp_", "github_pat_", "xoxb-", "hf_", r"\nsk-", "%%20sk-")
        ),
        ("sk_%s", "live_" + BODY),
        ("AKIA%s,", "FAKEFAKE01234567"),
        ("?x=AIza%s&y", BODY + "012345678"),
        ("jwt eyJ%s ", "hbGciOiJ9.eyJzdWIi.c2ln"),
        ("curl -H 'X: Bearer %s'", "abc.def-123"),
        ("Authorization: %s\nHost: x", "Basic dXNlcjpwYXNz"),
        ("Cookie: %s\nHost: x", "a=1; b=2"),
        ("redis://:%s@cache:6379", "p@ss"),
        ("https://x.example/?api_key=%s&page=2", "abc"),
        ("404 for 'https://hooks.slack.com/services/%s'", "T0/B0/" + BODY),
        ("https://discord.com/api/webhooks/%s?wait=true", "123/" + BODY),
        ("https://api.telegram.org/bot%s/sendMessage", "123:" + BODY),
        ("DB_PASSWORD=%s\nDB_HOST=x", "hunter2"),
        ('{"clientSecret": "%s", "n": 1}', r"two \" words"),
        (r'"{\"access_token\": \"%s\"}"', "abc"),
        ("Login(password='%s')", "Grüße 1"),
        (PEM + " after", "\nProc-Type: 4\nMIIE+a/b\n"),
        (PEM.partition("%s")[0] + "%s", f"\n{BODY} cut off"),
        ("curl -H 'Authorization: %s' example.org", "ApiKey abc"),
        ("Cookie: %s", 'a="x"; sid=abc'),
        ("DB_PASSWORD=%s next", "ab&c)d;e"),
        ("connect(password=%s, port=1)", "hunter2"),
        ('api_key: str = "%s"', "abc"),
        ("**Password:** %s", "abc"),
        ("password=SecretStr('%s')", "abc"),
        ('password = f"%s"', "abc"),
        ('{"api_keys": [%s]}', '"abc", "def"'),
        ('os.environ["DB_PASSWORD"] = "%s"', "abc"),
        ("API key: %s", "abc"),
        ("mysql --password %s --host x", "abc"),
        ("<password>%s</password>", "abc"),
        ("SECRET_KEY_BASE           = %s", "abc"),
        ("pw=%s otp_sent=1", "abc"),
        ('{"pin": "%s"}', "4821"),
        ("token=%s", "abc123def456"),
        ("\x1b[32msk-%s\x1b[0m", BODY),
        ("sk-%s", "lf-0a1b2c3d-1111-4222-8333-9f8e7d6c5b4a"),
        ("DB_\x1b[01;31m\x1b[KPASSWORD\x1b[m\x1b[K=%s\n", "abc"),
        ('\x1b[34;1m"password"\x1b[0m: \x1b[0;32m"%s"\x1b[0m', "abc"),
        (r'{"out": "\u001b[36mpassword\u001b[0m=\u001b[35m%s\u001b[0m"}', "abc"),
        ("\x1b[31ms\x1b[0mk-%s", BODY),
        ("Command '['deploy', '--token', '%s']' failed", "abc123def456"),
        (r"{\"argv\": [\"deploy\", \"--password\", \"%s\"]}", "abc"),
        ("args:\n  - --password\n  - %s\n  - --verbose", "abc"),
        ("curl -s \\\n  -u kim:%s https://shop.example", "abc"),
        ("curl -su 'kim:%s' x", "two words"),
        ("curl --user %s: x", "abc"),
        ("['curl', '-u', 'kim:%s']", "abc"),
        ("mysqldump -uroot -p%s shop", "abc"),
        ("sshpass -p %s ssh -p 22 host", "abc"),
        ("docker login -u kim -p %s", "abc"),
        ("redis-cli -a %s ping", "abc"),
        ("- name: DB_PASSWORD\n  value: %s\n- name: A\n  value: b", "abc"),
        ('{"Name": "/db/password", "Type": "SecureString", "Value": "%s"}', "abc"),
        ('<add key="ApiKey" value="%s"/>', "abc"),
        ("password: |\n  %s\nuser: kim", "abc\n  def"),
        ("password:\n  %s\nuser: kim", "abc123def456"),
        ("machine x login kim password %s", "abc123def456"),
        ("- value: %s\n  name: DB_PASSWORD\n- value: b\n  name: A", "abc"),
        ("- name: DB_PASSWORD\n  # Rotated.\n  value: %s\n", "three short words"),
        ("ALTER USER kim PASSWORD '%s';", "abc"),
        ("CREATE USER kim IDENTIFIED BY '%s';", "abc"),
        ('ALTER USER kim IDENTIFIED WITH sha256_password BY "%s"', "abc"),
        ("\nuser;password\nkim;%s", "abc"),
        ('password := "%s"', "abc"),
        ("password\uff1a%s", "abc"),
        ("My password is %s", "abc123def456"),
        ("os.getenv('DB_PASSWORD', '%s')", "abc123def456"),
        ("<tr><th>Password</th><td>%s</td></tr>", "abc"),
    ],
)
def test_secrets_in_text(template, secret):
    assert mask_text(template % secret) == template % "[masked]"
    assert mask_text(template % "[masked]") == template % "[masked]"
    assert mask_text("请 " * 200 + template % secret) == "请 " * 200 + template % "[masked]"


@pytest.mark.parametrize(
    "text",
    [
        "a task-management-system-for-teams and risk_assessment_framework_v2",
        "the bearer of bad news; bearer authentication",
        "https://example.org:8080/a@b and mailto:ops@example.org",
        "max_tokens=1024, next_page_token=abc123, author: someone, sort_key=name, monkey: banana",
        "hf_eval_2026_run_0001 hf_search_models_by_task npm_config_registry_url",
        'getpass("Password: ")\nprint("next")',
        "def f(token: str, password: str): token = tokens[i]; api_key = os.environ['K']; secret=${SECRET}",
        "Unexpected token: foo; http://localhost:8000?email=a@example.org; PRIMARY_KEY=id; --no-cache x",
        PEM.partition("%s")[0] + " is how such a file starts.",
        f"iVBORw0KGgoAIza{BODY}012345678+{BODY}==",  # An image must stay whole.
        "auth0|64f1a2b3c4d5e6f7\n",
        "if token == expected: api_key=None",
        "mkdir -p out; docker run -u 1000:1000 -p 80:80 mysql; mysql -p shop; curl -u kim x; sort -u a:b",
        "connect(user,password,host)\nreturn password  # as given\nfields = ['user', 'password', 'email']",
        "if not password:\n    return\nReset your password tomorrow.\n['--password', '--verbose']",
        "2027-01-01T00:00:00.000000Z 123e4567-e89b-12d3-a456-426614174000",
    ],
)
def test_ordinary_text_is_untouched(text):
    assert mask_text(text) == text


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("cannot reach app:%s@db:5432", "hunter2"),
        ("401 with Basic %s.", "dXNlcjpwdw=="),
        ("{'Authorization': 'Bearer %s'}", "abc"),
        ("sent Bearer %s", "abcdefg1"),
        ("cannot clone https://%s@git.example/x", "t0ken"),
    ],
)
def test_credentials_in_an_exception_are_masked_by_default(written, template, secret):
    prose = " (basic plan, Basic authentication, ssh://git@host)"
    with pytest.raises(OSError, match="plan"), agenteye.tool("t"):
        raise OSError(template % secret + prose)
    closer = written()[1]
    assert closer["error"] == "OSError: " + template % "[masked]" + prose
    assert secret not in str(closer)


def test_logins_and_short_secrets_are_no_labels():
    logins = (
        "user:pw@host app:hunter2@db.example.com root:secret@10.0.0.5:3306 a:b@db.internal "
        "u:Pw1@example.com admin:secret@example.com"
    )
    assert [login for login in logins.split() if not is_content("target", login)] == []
    names = "pw db_pw pin cardPin otp totp_code passcode"
    assert [name for name in names.split() if not is_content(name, 4821)] == []


def test_what_only_resembles_a_login_or_a_secrets_name_is_a_label():
    labels = (
        "us-east-1 web@2.0.0-rc.final "
        "ghcr.io/acme/web:1.2@sha256:0a1b web:api@1.2.3-rc1 web:api@9f8e7d6 acme:prod@eu-west-1 "
        "acme:prod vertex:claude-sonnet-4@20250514"
    )
    assert [label for label in labels.split() if is_content("target", label)] == []
    assert [name for name in ("spin", "pinned", "model_pin", "otp_sent") if is_content(name, 1)] == []


def test_an_e_mail_address_is_content_except_as_the_users_id():
    for address in (
        "kim@example.com",
        "user:kim.lee@example.co.uk",
        "a@163.com,b@163.com",
        "kim%40example.com",
    ):
        assert is_content("recipient", address)
        assert is_content("source", address, "score")
        assert not is_content("user_id", address)


@pytest.mark.parametrize(
    "shape",
    [
        lambda secret: ["deploy", "--retries", 3, "--password", secret, "--verbose"],
        lambda secret: [["curl", "-u", f"kim:{secret}"], ["mysql", f"-p{secret}"]],
        lambda secret: [["user", "password", "role"], ["kim", secret, "admin"]],
        lambda secret: [["password", secret], ["user", "kim"]],
        lambda secret: {"columns": ["user", "password"], "rows": [["kim", secret]]},
        lambda secret: [["prod", "DB_PASSWORD", secret], ["aws", "set", "aws_secret_access_key", secret]],
        lambda secret: {"Name": "/db/password", "Value": secret},
    ],
)
def test_a_name_beside_its_value_in_lists(shape):
    assert agenteye.mask_secrets({"input": shape("it's 2 words")}) == {"input": shape("[masked]")}


def test_an_export_masks_a_found_value_wherever_else_it_stands(home):
    secret = 'p"w 12345'
    elsewhere = [secret, json.dumps({"said": secret}), "?q=p%22w%2012345", {secret: 1}, 'p"w \x1b[1m12345']
    with agenteye.agent("desk", goal=f"Log in with {secret}, pin 4821, or abc123def456"):
        with agenteye.tool("note", input={"copies": elsewhere}):
            pass
        with agenteye.tool("login", input={"password": secret, "pin": "4821"}) as tool:
            tool.output = ["deploy", "--token", "abc123def456"]
    agenteye.flush()
    start, note, *_ = map(json.loads, command("export", "last", "--mask").splitlines())
    assert start["goal"] == "Log in with [masked], pin 4821, or [masked]"
    assert note["input"]["copies"] == [
        "[masked]",
        '{"said": "[masked]"}',
        "?q=[masked]",
        {"[masked]": 1},
        "[masked]",
    ]


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("| Name | Value |\n|---|---|\n| `DB_PASSWORD` | %s |\n| DB_HOST | db |", "two words"),
        ("│ prod │ API key │ %s │", "abc"),
        ("Key         Value\n---         -----\npassword    %s\nuser        kim", "abc"),
        ("DB_PASSWORD\t%s\nDB_HOST\tdb", "abc"),
        ("DB_PASSWORD,%s\r\nDB_HOST,db", "abc"),
        (" user | password | role\n------+----------+------\n kim  | %s | admin\n(1 row)", "abc"),
        ("   user  password\n0   kim  %s", "abc"),
        ("user,password\nkim,%s\n", "abc"),
    ],
)
def test_secrets_in_tables(template, secret):
    for before in "", "It printed:\n":
        masked = agenteye.mask_secrets({"output": before + template % secret, "other": "a | b"})
        assert masked["output"] == before + template % "[masked]"


def test_secrets_by_name_and_as_keys():
    names = [
        "password",
        "OPENAI_API_KEY",
        "apiKey",
        "Authorization",
        "set-cookie",
        "aws_secret_access_key",
        "token",
    ]
    names += ["developer_token", "MINIMAX_TOKEN", "AZURE_OPENAI_KEY", "API_KEY_2", "password_confirmation"]
    event = {
        "a": dict.fromkeys(names, 1234),
        "pairs": [["x-api-key", "v"], ["accept", "v"]],
        KEY: 1,
        KEY + "2": 2,
    }
    assert agenteye.mask_secrets(event) == {
        "a": dict.fromkeys(names, "[masked]"),
        "pairs": [["x-api-key", "[masked]"], ["accept", "v"]],
        "sk-[masked]": 1,
        "sk-[masked] (4)": 2,
    }


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_a_key_is_masked_in_any_text(before, after):
    assert BODY not in mask_text(f"{before} {KEY}{after}")


@pytest.mark.parametrize(
    "piece",
    [
        "eyJ",
        "-",
        "sk-",
        "://a:",
        "://",
        "token=",
        "key='",
        'key=\\"',
        "\\",
        "bearer ",
        PEM[:31],
        "A",
        "cookie:",
        "\x1b[",
        pytest.param("a" * 200 + ",pw,", id="one row"),
        pytest.param("a" * 200 + "|pw\n", id="many rows"),
    ],
)
def test_hostile_text_finishes(piece):
    # At this size anything quadratic would outlast the suite's timeout many times over.
    assert mask_text("key" + piece * (2_000_000 // len(piece)) + " @ : end\n").startswith("key")


def test_a_long_base64_text_stays_whole_unless_it_is_named_a_secret():
    blob = BODY * 200 + "/AKIA" + "FAKEFAKE01234567/" + BODY
    event = {"image": f"data:image/png;base64,{blob}", "text": f"password={blob}", "short": [blob[-60:]]}
    masked = agenteye.mask_secrets(event)
    assert (masked["image"], masked["text"]) == (event["image"], "password=[masked]")
    assert "AKIA[masked]" in masked["short"][0]


def test_one_value_of_many_backslashes_finishes():
    assert mask_text('password=\\"' + "\\" * 2_000_000 + "x").endswith("[masked]")


def test_named_values_are_masked_but_schemas_and_counts_are_not_and_ids_stay_apart():
    harmless = {
        "tests_pass": 12,
        "properties": {"password": {"type": "string"}},
        "env": {"name": "A", "value": "b"},
    }
    assert agenteye.mask_secrets(harmless) == harmless
    assert agenteye.mask_secrets({"name": "DB_PASSWORD", "value": "x"})["value"] == "[masked]"
    ids = {agenteye.mask_secrets({"session_id": KEY + end})["session_id"] for end in "12"}
    assert len(ids) == 2
    assert BODY not in str(ids)


def test_labels_that_are_objects_outlast_withheld_content(events):
    agenteye.configure(record_content=False)
    with agenteye.session("s", tenant_id=UUID(int=1), day=date(2026, 4, 1), note=ValueError("two words")):
        agenteye.event.human_pause()
    assert [events[0].get(name) for name in ("tenant_id", "day", "note")] == [
        str(UUID(int=1)),
        "2026-04-01",
        None,
    ]


def a_run():
    with agenteye.session("s", tenant_id="acme", note="private words"), agenteye.agent("a", goal="private"):
        with agenteye.model("m", messages=[{"content": "private"}], temperature=0.2) as call:
            call.response("private")
            call.usage(input_tokens=3)
        with agenteye.human("private", options=["private"], reason="approval_required") as ask:
            ask.response = "private"
        with agenteye.tool("look up", input={"q": "private"}) as tool:
            tool.output = "private"
        raise ValueError("private")


def broken(event):
    raise KeyError("private")


@pytest.mark.parametrize(
    ("setting", "value"), [("record_content", False), ("redact", broken), ("redact", lambda event: None)]
)
def test_withheld_content_leaves_ids_names_and_failures(events, logged_warnings, setting, value):
    agenteye.configure(**{setting: value})
    with pytest.raises(ValueError, match="private"):
        a_run()
    assert "private" not in str(events) + str(logged_warnings)
    assert len(logged_warnings) == (setting == "redact")
    assert {(each["tenant_id"], each["content_withheld"]) for each in events} == {("acme", setting)}
    kept = {name: value for each in events for name, value in each.items()}
    expected = {"temperature": 0.2, "input_tokens": 3, "reason": "approval_required", "tool_name": "look up"}
    assert (
        kept.items()
        >= (expected | {"error": "[withheld]", "error_type": "ValueError", "outcome": "failed"}).items()
    )


def test_redact_gets_a_copy_and_cannot_break_the_line(events):
    def careless(event):
        event["input"]["card"].clear()
        del event["session_id"]
        return {
            name: re.sub(r"\d", "#", value) if isinstance(value, str) else value
            for name, value in event.items()
        }

    agenteye.configure(redact=careless)
    payload = {"card": [4111]}
    agenteye.event.tool_use(session_id="s", agent_id="a", tool_name="t1", tool_call_id="c", input=payload)
    assert payload == {"card": [4111]}
    assert list(events[0]) == [
        "timestamp",
        "session_id",
        "agent_id",
        "type",
        "tool_name",
        "tool_call_id",
        "environment",
        "input",
    ]
    assert (events[0]["input"], events[0]["tool_name"], "#" in events[0]["timestamp"]) == (
        {"card": []},
        "t#",
        False,
    )


@pytest.mark.parametrize(
    ("redact", "goal"),
    [("agenteye.mask_secrets", "sk-[masked]"), ("lambda event: event", None), ("local", None)],
)
def test_redact_reaches_a_spawned_worker_or_content_is_withheld(run, home, redact, goal):
    code = f"""
        import multiprocessing
        if __name__ == "__main__":
            def local(event):
                return event
            agenteye.configure(redact={redact})
            worker = multiprocessing.get_context("spawn").Process(target=record, kwargs={{"goal": {KEY!r}}})
            worker.start(); worker.join()
    """
    _, errors = run(code, quiet=False)
    assert [event.get("goal") for event in published(home)] == [goal]
    assert ("RedactorNotPicklable" in errors) == (goal is None)


def test_sampling_takes_whole_sessions_and_the_same_in_every_process(run, home):
    code = """
        agenteye.configure(sample_rate=0.25)
        for n in range(2000):
            with agenteye.agent("a", session_id=f"run-{n}"):
                pass
    """
    for seed in "1", "2":
        run(code, env={"PYTHONHASHSEED": seed})
    sessions = [event["session_id"] for event in published(home)]
    assert len(sessions) == 4 * len(set(sessions))
    assert 440 < len(set(sessions)) < 560


def test_configured_fields_yield_to_the_session_and_the_call(events):
    agenteye.configure(fields={"release": "r1", "region": "eu", "team": "core"})
    with agenteye.session("s", region="us", team="search"):
        agenteye.event.human_pause(team="own")
    assert events[0].items() >= {"release": "r1", "region": "us", "team": "own"}.items()


def test_capture_writes_no_files_even_where_recording_is_off(home):
    for enabled in True, False:
        agenteye.configure(enabled=enabled)
        with agenteye.testing.capture() as events, agenteye.agent("a"):
            pass
        assert [event["type"] for event in events] == ["agent_start", "agent_end"]
    assert not home.exists()


@pytest.mark.parametrize(
    "label",
    [
        *(
            "acme",
            "Müller-GmbH",
            "Москва",
            "東京",
            "阿里巴巴",
            "株式会社サンプル",
            "กรุงเทพ",
            "auth0|123",
            "us-east-1",
        ),
        *("v1.2.3+build.7", "shop@2026.14", "9fceb02d0ae598e95dc970b74767f19372d61af8", "team/a:b", ""),
    ],
)
def test_identifiers_are_labels(events, label):
    agenteye.configure(record_content=False)
    agenteye.event.agent_start(session_id="s", agent_id="a", tenant=label)
    assert events[0]["tenant"] == label


@pytest.mark.parametrize(
    "text",
    [
        *(
            "患者は糖尿病です",
            "他有癌症",
            "张三要求退款",
            "ผู้ป่วยเป็นโรคเบาหวาน",
            "환불해주세요",
            "ཁོ་ནད་པ་ཡིན་པ་རེད",
        ),
        *("Refund the whole of the order", "https://bank.example/r/abc123", "/reset?t=abc123", '{"a":1}'),
        *("sk-ant-api03-" + "Ab1" * 30, "password:hunter2"),
    ],
)
def test_sentences_urls_and_secrets_are_no_labels_in_any_field(events, text):
    agenteye.configure(record_content=False)
    fields = dict.fromkeys(["reason", "at_step", "user_id", "note", "outcome"], text)
    agenteye.event.human_interrupt(session_id="s", agent_id="a", **fields, password="hunter2", db_pass=1234)
    assert list(events[0].items())[5:] == [("outcome", "[withheld]"), ("content_withheld", "record_content")]


def test_keys_in_an_exception_are_masked_by_default_and_its_other_text_is_not(events):
    key = "AIza" + "Sy1b" * 8 + "abc"
    urls = f"https://app:hunter2@db/x, /v1?page=2&api_key=hunter2 and https://b/f?sig=hunter2hunter2, {key}"
    error = OSError(f"InvalidToken: expired, for {urls}")
    with pytest.raises(OSError, match="hunter2"), agenteye.agent("a"), agenteye.tool("fetch"):
        raise error
    with pytest.raises(RuntimeError), agenteye.agent("a"):
        raise RuntimeError("wrapped") from error
    agenteye.event.model_response(session_id="s", agent_id="a", error=error)
    assert "hunter2" not in str(events)
    assert key not in str(events)
    assert events[-1]["error"].startswith(
        "OSError: InvalidToken: expired, for https://app:[masked]@db/x, /v1?page=2&"
    )


@pytest.mark.parametrize("redact", [agenteye.mask_secrets, lambda event: agenteye.mask_secrets(event)])
def test_a_resent_history_is_masked_each_time_also_where_an_old_message_has_changed(events, redact):
    agenteye.configure(redact=redact)
    history = [{"content": "hello"}, {"content": "password=hunter2"}, {"content": ["fine"]}]
    for _ in range(2):
        agenteye.event.model_request(session_id="s", agent_id="a", messages=history, system="token=abc12345")
    history[2]["content"].append("password=hunter2")
    agenteye.event.model_request(
        session_id="s", agent_id="a", messages=history, system=ValueError("pwd=abc12345")
    )
    assert [str(event).count("[masked]") for event in events] == [2, 2, 3]
    assert "hunter2" not in str(events)
    assert history[1] == {"content": "password=hunter2"}


@pytest.mark.parametrize("sequence", [list, tuple])
def test_an_object_in_a_resent_history_is_searched_for_what_it_says_each_time(events, sequence):
    agenteye.configure(redact=agenteye.mask_secrets)
    day, dated = date(2026, 4, 1), {"content": "hello", "day": "2026-04-01"}
    notes = None, ValueError("fine"), ValueError("fine"), ValueError(KEY), ValueError(KEY), {1: KEY}
    for note in notes:
        history = [{"content": "password=hunter2"}, {"note": note}, {"content": "hello", "day": day}]
        agenteye.event.model_request(session_id="s", agent_id="a", messages=sequence(history))
    assert [event["messages"] for event in events] == [
        [{"content": "password=[masked]"}, {"note": note}, dated]
        for note in (None, "fine", "fine", "sk-[masked]", "sk-[masked]", {"1": "sk-[masked]"})
    ]
    assert history[2]["day"] is day


@pytest.mark.parametrize(
    ("outcome", "kept"), [("Failed: Ada has no credit", "failed"), ("cancelled by Ada", "cancelled")]
)
def test_a_withheld_outcome_keeps_its_meaning(events, outcome, kept):
    agenteye.configure(record_content=False)
    agenteye.event.agent_end(session_id="s", agent_id="a", outcome=outcome)
    assert events[0]["outcome"] == kept
