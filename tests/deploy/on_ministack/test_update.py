"""Runs last, since an update puts back the code and addresses that MiniStack cannot use."""

from tests.deploy.ministack import STACK
from tests.support.tenants import APP_ORIGIN


def test_an_update_adds_the_options_and_keeps_the_data_and_the_other_settings(owner, client):
    client.create_session().upload(b"kept", name="a.txt")
    [bucket] = owner.resources("AWS::S3::Bucket").values()
    [secret] = owner.resources("AWS::SecretsManager::Secret").values()
    s3, secrets = owner.client("s3"), owner.client("secretsmanager")
    stored = s3.list_objects_v2(Bucket=bucket, Prefix="objects/")["KeyCount"]
    signing = secrets.get_secret_value(SecretId=secret)["SecretString"]
    settings = {
        "KmsKeyArn": owner.client("kms").create_key()["KeyMetadata"]["Arn"],
        "DomainName": "files.example.com",
        "CertificateArn": owner.client("acm").request_certificate(DomainName="files.example.com")[
            "CertificateArn"
        ],
        "AlarmEmail": "ops@example.com",
        "SocketAccessLogs": "true",
    }

    printed = owner.holdall("deploy", "--stack", STACK, *(f"--set={k}={v}" for k, v in settings.items()))

    assert "export HOLDALL_URL=https://files.example.com\n" in printed
    assert f"holdall doctor --origin={APP_ORIGIN} --origin={owner.api_url}\n" in printed
    assert "Point your DNS at" in printed
    [stack] = owner.client("cloudformation").describe_stacks(StackName=STACK)["Stacks"]
    assert {"ParameterKey": "RetentionDays", "ParameterValue": "7"} in stack["Parameters"]
    assert s3.list_objects_v2(Bucket=bucket, Prefix="objects/")["KeyCount"] == stored > 0
    assert secrets.get_secret_value(SecretId=secret)["SecretString"] == signing
    uploading = s3.get_bucket_cors(Bucket=bucket)["CORSRules"][0]
    assert uploading["AllowedOrigins"][:3] == [APP_ORIGIN, owner.api_url, "https://files.example.com"]
    for role in owner.resources("AWS::IAM::Role").values():
        assert len(owner.client("iam").list_attached_role_policies(RoleName=role)["AttachedPolicies"]) == 1
