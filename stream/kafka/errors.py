"""Which of Kafka's errors are the user's to fix. Every other one is an outage, which a service waits out."""

from ...domain import ServerUnavailable, TauwatchError

OFFSET_OUT_OF_RANGE = 1
UNKNOWN_TOPIC = 3
TOPIC_EXISTS = 36
GROUP_HAS_MEMBERS = 68
UNKNOWN_GROUP = 69
UNSUPPORTED_SASL_MECHANISM = 33
UNSUPPORTED_VERSION = 35
NOT_AUTHORIZED = (29, 30, 31, 53, 65)

# The protocol's codes, which both clients pass on.
_REFUSALS = {
    *NOT_AUTHORIZED,
    UNSUPPORTED_SASL_MECHANISM,
    UNSUPPORTED_VERSION,
    10,  # MESSAGE_TOO_LARGE
    17,  # INVALID_TOPIC_EXCEPTION
    18,  # RECORD_LIST_TOO_LARGE
    21,  # INVALID_REQUIRED_ACKS
    23,  # INCONSISTENT_GROUP_PROTOCOL
    24,  # INVALID_GROUP_ID
    26,  # INVALID_SESSION_TIMEOUT
    32,  # INVALID_TIMESTAMP
    34,  # ILLEGAL_SASL_STATE
    37,  # INVALID_PARTITIONS
    40,  # INVALID_CONFIG
    42,  # INVALID_REQUEST
    43,  # UNSUPPORTED_FOR_MESSAGE_FORMAT
    44,  # POLICY_VIOLATION
    58,  # SASL_AUTHENTICATION_FAILED
    73,  # TOPIC_DELETION_DISABLED
    76,  # UNSUPPORTED_COMPRESSION_TYPE
    81,  # GROUP_MAX_SIZE_REACHED
    82,  # FENCED_INSTANCE_ID
    87,  # INVALID_RECORD
}


class KafkaUnavailable(ServerUnavailable):
    def __init__(self, servers: str, cause: str) -> None:
        super().__init__(f"Kafka at {servers} does not answer: {cause}")


class KafkaRefusal(TauwatchError):
    """Trying again will not help: a setting, a login or an ACL is wrong."""

    def __init__(self, servers: str, cause: str) -> None:
        super().__init__(f"Kafka at {servers}: {cause}")


class RecordsDropped(TauwatchError):
    """A producer has given up on records in an outage, so only a new one can send them."""

    def __init__(self, outage: ServerUnavailable) -> None:
        super().__init__(f"{outage}. Run this command again to send the rest")
        self.outage = outage


def by_code(servers: str, code: int | None, cause: str) -> TauwatchError:
    return KafkaRefusal(servers, cause) if code in _REFUSALS else KafkaUnavailable(servers, cause)
