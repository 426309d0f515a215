"""What only the account's owner can see or do."""

import json
import secrets

import httpx
import pytest

from holdall import Forbidden, Holdall, Retries, Unavailable
from holdall_infra.template import Template
from tests.deploy.ministack import STACK
from tests.end_to_end.waiting import in_time


@pytest.fixture
def heard(owner):
    """Gives the stack's EventBridge events so far for a session, by type."""
    sqs, bus, name = owner.client("sqs"), owner.client("events"), f"heard-{secrets.token_hex(4)}"
    queue = sqs.create_queue(QueueName=name)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    sending = {"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Resource": arn}
    policy = {"Version": "2012-10-17", "Statement": [sending | {"Action": "sqs:SendMessage"}]}
    sqs.set_queue_attributes(QueueUrl=queue, Attributes={"Policy": json.dumps(policy)})
    bus.put_rule(Name=name, EventPattern=json.dumps({"source": [STACK]}))
    bus.put_targets(Rule=name, Targets=[{"Id": "queue", "Arn": arn}])
    events = []

    def so_far(session):
        received = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10, VisibilityTimeout=600)
        events.extend(json.loads(message["Body"]) for message in received.get("Messages", []))
        return {e["detail-type"]: e["detail"] for e in events if e["detail"]["session_id"] == session.id}

    return so_far


def outputs(owner):
    [stack] = owner.client("cloudformation").describe_stacks(StackName=STACK)["Stacks"]
    return {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}


def test_eventbridge_hears_of_a_session_and_can_close_it(owner, client, heard):
    session = client.create_session()
    file_id = session.upload(b"hello", name="a.txt").attachment_id
    session.send("Look", attachments=[file_id])
    detail = json.dumps({"tenant": "tests", "session_id": session.id})
    request = {"Source": f"{STACK}.requests", "DetailType": "close_requested", "Detail": detail}
    owner.client("events").put_events(Entries=[request])

    expected = {"artifact_created", "message_created", "session_closed", "archive_ready"}
    in_time(lambda: heard(session).keys() == expected)
    assert heard(session)["artifact_created"]["files"][0]["attachment_id"] == file_id
    archive = heard(session)["archive_ready"]
    s3, sid = owner.client("s3"), archive["key"].split("/")[1]
    assert s3.get_object(Bucket=archive["bucket"], Key=archive["key"])["Body"].read()[:2] == b"PK"

    session.delete()
    in_time(lambda: "session_deleted" in heard(session))
    assert sid not in str(s3.list_objects_v2(Bucket=archive["bucket"]))


def test_the_schedule_closes_an_idle_session(client):
    session = client.create_session(idle_seconds=1)
    in_time(lambda: session.info().state == "closed", seconds=150)


def test_a_setting_reaches_the_functions(client):
    assert client.create_session().info().retention_days == 7


def test_roles_are_enforced_here(owner, client, url):
    """Without this, the other tests would prove nothing about the roles."""
    session, iam = client.create_session(), owner.client("iam")
    policy = {"RoleName": owner.resources("AWS::IAM::Role")["PollRole"], "PolicyName": "poll"}
    granted = iam.get_role_policy(**policy)["PolicyDocument"]
    reduced = [each for each in granted["Statement"] if "dynamodb:GetItem" not in each["Action"]]
    iam.put_role_policy(**policy, PolicyDocument=json.dumps(granted | {"Statement": reduced}))
    try:
        with (
            Holdall(url, client.create_token().token, retries=Retries(attempts=1)) as impatient,
            pytest.raises(Unavailable),
        ):
            list(impatient.session(session.id).events())
    finally:
        iam.put_role_policy(**policy, PolicyDocument=json.dumps(granted))
    assert list(session.events()) == []


def test_the_buckets_policy_refuses_plain_http(owner, client):
    session, s3, bucket = client.create_session(), owner.client("s3"), outputs(owner)["BucketName"]
    file_id = session.upload(b"hello", name="a.txt").attachment_id
    template = Template({}, {"Bucket.Arn": f"arn:aws:s3:::{bucket}"})
    policy = template.resources("AWS::S3::BucketPolicy")["BucketPolicy"]["PolicyDocument"]
    s3.put_bucket_policy(Bucket=bucket, Policy=json.dumps(policy))
    try:
        with pytest.raises(Forbidden):
            session.read(file_id)
    finally:
        s3.delete_bucket_policy(Bucket=bucket)
    assert session.read(file_id) == b"hello"


def test_one_rotation_keeps_live_tokens_and_takes_new_ones(owner, client, url):
    def mint():
        return owner.holdall("token", "--stack", STACK, "--tenant", "rotating").strip()

    before = mint()
    owner.client("secretsmanager").put_secret_value(
        SecretId=outputs(owner)["SigningSecretArn"], SecretString=secrets.token_hex(32)
    )
    for token in (mint(), before):
        headers = {"Authorization": f"Bearer {token}"}
        in_time(
            lambda headers=headers: httpx.get(f"{url}/api/config", headers=headers).is_success, seconds=10
        )


def test_no_work_has_been_given_up(owner):
    queue = outputs(owner)["FailureQueueUrl"]
    assert owner.client("sqs").receive_message(QueueUrl=queue).get("Messages", []) == []
