"""KMS: symmetric keys and their aliases."""

import json
import os
from collections.abc import Callable

from trainshed.aws_protocol.errors import AwsError, not_offered
from trainshed.aws_protocol.service import Handler, Reply, Request, Service
from trainshed.core.account import ACCOUNT_ID
from trainshed.core.errors import Denied
from trainshed.store.kms_keys import Key, KeyDisabled, Keyring, MasterKeyUnusable
from trainshed.store.objects import encryption

_ALGORITHM = "SYMMETRIC_DEFAULT"
_SUPPORTED_VALUES = {
    **dict.fromkeys(("KeySpec", "CustomerMasterKeySpec", "EncryptionAlgorithm"), _ALGORITHM),
    "KeyUsage": "ENCRYPT_DECRYPT",
    "Origin": "AWS_KMS",
    "MultiRegion": False,
}
_FOR_JOBS = ("DescribeKey", "Encrypt", "Decrypt", "GenerateDataKey")
_CODES = {
    Denied: "AccessDeniedException",
    KeyDisabled: "DisabledException",
    MasterKeyUnusable: "KMSInvalidStateException",
}

service = Service[Keyring]("kms")


def operation(name: str, *honours: str) -> Callable[[Handler[Keyring]], Handler[Keyring]]:
    """Registers a KMS handler that supports the parameters in `honours`.

    Any other parameter is refused unless it has its one supported value.
    """

    def register(handler: Handler[Keyring]) -> Handler[Keyring]:
        @service.operation(name)
        def guarded(request: Request, keyring: Keyring) -> Reply:
            if request.caller.job and name not in _FOR_JOBS:
                raise AwsError("AccessDeniedException", f"A job's own keys can't call {name}.")
            for parameter, value in request.params.items():
                if parameter not in honours and value != _SUPPORTED_VALUES.get(parameter):
                    raise not_offered(f"that {parameter} in {name}")
            try:
                return handler(request, keyring)
            except tuple(_CODES) as error:
                raise AwsError(_CODES[type(error)], str(error)) from None

        return handler

    return register


@operation("CreateKey", "Description")
def create_key(request: Request, keyring: Keyring) -> Reply:
    return _metadata(keyring.create(request.region, request.get("Description", "")), keyring)


@operation("DescribeKey", "KeyId")
def describe_key(request: Request, keyring: Keyring) -> Reply:
    return _metadata(_authorize(request, _find(keyring, request["KeyId"])), keyring)


@operation("ListKeys", "Limit")
def list_keys(request: Request, keyring: Keyring) -> Reply:
    return {
        "Keys": [{"KeyId": key.id, "KeyArn": key.arn} for key in keyring.all()],
        "Truncated": False,
    }


@operation("EnableKey", "KeyId")
@operation("DisableKey", "KeyId")
def switch_key(request: Request, keyring: Keyring) -> Reply:
    key = keyring.provide(request["KeyId"], request.region)
    keyring.set_enabled(key, request.operation == "EnableKey")
    return {}


@operation("CreateAlias", "AliasName", "TargetKeyId")
def create_alias(request: Request, keyring: Keyring) -> Reply:
    name = request["AliasName"]
    if not name.startswith("alias/") or name.startswith("alias/aws/"):
        raise AwsError("InvalidAliasNameException", "It must start with alias/, not alias/aws/.")
    if keyring.find(name):
        raise AwsError("AlreadyExistsException", f"An alias with the name {name} already exists.")
    keyring.set_alias(name, _find(keyring, request["TargetKeyId"]))
    return {}


@operation("DeleteAlias", "AliasName")
def delete_alias(request: Request, keyring: Keyring) -> Reply:
    name = request["AliasName"]
    if name not in keyring.aliases() or name.startswith("alias/aws/"):
        raise AwsError("NotFoundException", f"There is no alias of yours named {name}.")
    keyring.set_alias(name, None)
    return {}


@operation("ListAliases", "KeyId", "Limit")
def list_aliases(request: Request, keyring: Keyring) -> Reply:
    wanted = _find(keyring, request["KeyId"]).id if "KeyId" in request else None
    start = f"arn:aws:kms:{request.region}:{ACCOUNT_ID}:"
    aliases = [
        {"AliasName": name, "AliasArn": start + name, "TargetKeyId": key_id}
        for name, key_id in keyring.aliases().items()
        if wanted in (None, key_id)
    ]
    return {"Aliases": aliases, "Truncated": False}


@operation("Encrypt", "KeyId", "Plaintext", "EncryptionContext")
def encrypt(request: Request, keyring: Keyring) -> Reply:
    return _encrypt_reply(request, keyring, request["Plaintext"]) | {
        "EncryptionAlgorithm": _ALGORITHM
    }


@operation("GenerateDataKey", "KeyId", "KeySpec", "NumberOfBytes", "EncryptionContext")
def generate_data_key(request: Request, keyring: Keyring) -> Reply:
    data_key = os.urandom(
        request.get("NumberOfBytes", 16 if request.get("KeySpec") == "AES_128" else 32)
    )
    return _encrypt_reply(request, keyring, data_key) | {"Plaintext": data_key}


@operation("Decrypt", "KeyId", "CiphertextBlob", "EncryptionContext")
def decrypt(request: Request, keyring: Keyring) -> Reply:
    key_id, _, message = request["CiphertextBlob"].partition(b"\0")
    key = keyring.find(key_id.decode(errors="replace"))
    if key and "KeyId" in request and _find(keyring, request["KeyId"]) != key:
        raise AwsError("IncorrectKeyException", f"It was encrypted with {key.arn}.")
    material = key and keyring.material(_authorize(request, key).arn)
    content = encryption.decrypt(material, _context(request), message) if material else None
    if key is None or content is None:
        raise AwsError("InvalidCiphertextException", "The ciphertext or its context is wrong.")
    return {"KeyId": key.arn, "Plaintext": content, "EncryptionAlgorithm": _ALGORITHM}


def _encrypt_reply(request: Request, keyring: Keyring, content: bytes) -> Reply:
    key = _authorize(request, keyring.provide(request["KeyId"], request.region))
    message = encryption.encrypt(keyring.material(key.arn), _context(request), content)
    return {"KeyId": key.arn, "CiphertextBlob": key.id.encode() + b"\0" + message}


def _context(request: Request) -> str:
    """Serialises the request's encryption context.

    The result starts with a brace, so it never equals an object's context, which is a file's name.
    """
    return json.dumps(request.get("EncryptionContext", {}), sort_keys=True)


def _authorize(request: Request, key: Key) -> Key:
    """Returns the key if the caller may use it for this operation, and raises if not."""
    request.caller.require(f"kms:{request.operation}", key.arn, None)
    return key


def _find(keyring: Keyring, reference: str) -> Key:
    if key := keyring.find(reference):
        return key
    raise AwsError(
        "NotFoundException", f"Key '{reference}' does not exist. Its first use makes it."
    )


def _metadata(key: Key, keyring: Keyring) -> Reply:
    return {
        "KeyMetadata": _SUPPORTED_VALUES
        | {
            "AWSAccountId": ACCOUNT_ID,
            "KeyId": key.id,
            "Arn": key.arn,
            "CreationDate": key.created,
            "Enabled": key.enabled,
            "Description": key.description,
            "KeyState": "Enabled" if key.enabled else "Disabled",
            "KeyManager": "CUSTOMER" if keyring.needs_permission(key.arn) else "AWS",
        }
    }
