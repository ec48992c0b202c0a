"""What a column's name says about it."""

import re
import unicodedata

# Columns that `tauwatch export` writes. They mean the same under every schema.
ID, TIME, LABEL_TIME, LABEL_MATURITY = RESERVED = ("transaction_id", "event_time", "label_time", "label_exposure")
LABEL_SOURCE = "label_source"  # this one only in an export, which is known by its label maturity

# The usual names for each role, the surest first.
USUAL = {
    "time_column": (
        TIME, "timestamp", "transaction_time", "transaction_timestamp", "transaction_datetime", "transaction_date",
        "trans_date_trans_time", "tx_datetime", "txn_time", "txn_date", "event_timestamp", "datetime", "created_at",
        "time", "date", "ts", "unix_time",
    ),
    "label_column": (
        "is_fraud", "fraud", "is_fraudulent", "fraudulent", "fraud_flag", "fraud_label", "fraud_bool", "tx_fraud",
        "label", "class", "target", "is_chargeback", "chargeback",
    ),
    "id_column": (ID, "txn_id", "tx_id", "trans_id", "trans_num", "payment_id", "id"),
    "amount_column": ("amount", "amt", "transaction_amount", "transaction_amt", "tx_amount", "txn_amount"),
    "entity_column": (
        "card_id", "card_number", "cc_num", "card", "pan", "account_id", "account_number", "account", "customer_id",
        "user_id", "customer",
    ),
    "merchant_column": (
        "terminal_id", "terminal", "merchant_id", "merchant", "merchant_name", "shop_id", "shop", "store_id", "store",
        "payee_id", "payee", "seller_id", "seller",
    ),
    "label_time_column": (LABEL_TIME, "chargeback_time", "chargeback_date", "chargeback_at", "reported_at"),
}  # fmt: skip

HABITS = ("category", "merchant_category", "mcc", "merchant_category_code", "product_category", "type")
"""Categorical features that say what was bought. A card's habits are kept for the first, or else for any."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_INDEX = re.compile(r"|unnamed\d+|index|level0|indexlevel\d+|row(num|number)?")

# These match a name's words, joined by spaces. The last word says what a column holds: an "ip address" is
# personal, and an "address match" is not.
_LEAK = re.compile(r".*\b((is)?fraud\w*|chargebacks?|charged back|disputed?|verdict|label)\b.*|class|target")
_HISTORY = re.compile(r".*\b(prior|past|prev\w*|last|hist\w*|rate|ratio|count|num|n|avg|mean|risk|score)\b.*")
_FACT = re.compile(r"(is|has|same|new|n|num|distinct|(\w+ )*(since|per|from|to)) .*")
_BUSINESS = re.compile(r".*\b(merch\w*|product|category|bank|store|shop|channel|browser|country)\b.*")
_PERSONAL = re.compile(
    r"first|last|(\w+ )*birth\w*( \w+)?|((customer|user|client|cardholder) )?age|(\w+ )*("
    r"(first|last|full|sur|user)?name|cardholder|addr(ess)?( line)?|street|city|zip(code)?( \w+)?"
    r"|post(al|code| code)|dob|gender|sex|job( title)?|occupation|e?mail|(tele)?phone|mobile|ip(address| v)?"
    r"|ssn|passport|iban|pan|cvv|cvc|lat(itude)?|lon(g|gitude)?|lng|race|ethnicity|religion|nationality|marital status"
    r")( code| number| num| no)?"
)
_IDENTIFIER = re.compile(
    r"card|account|customer|user|(\w+ )*(id|uuid|guid|ref|reference|hash|token|fingerprint|number|no|nr"
    r"|(cc|card|acct|trans) num|(user|customer|card|account|order|device|merchant|session|terminal|transaction)id)"
)
_THING = re.compile(
    r"(\w+ )*(merchant|shop|store|terminal|product|category|mcc|channel|type|brand|currency|country|browser|bank)"
    r"( name| id| code)?"
)
_DATE = re.compile(r"time|step|year|(\w+ )*(date|datetime|timestamp|ts|dt|at|epoch|(unix|event) time)")


def key(name: str) -> str:
    """One spelling for ``isFraud``, ``is_fraud`` and ``Is Fraud``."""
    return re.sub(r"[\s_:.-]+", "", unicodedata.normalize("NFKC", name).casefold())


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def is_reserved(name: str) -> bool:
    return key(name) in map(key, RESERVED)


def is_index(name: str) -> bool:
    """Row numbers that a data frame left, or a column with no name."""
    return bool(_INDEX.fullmatch(key(name)))


def names_label(name: str) -> bool:
    """Whether a column of this name tells the outcome, as ``chargeback_amount`` does."""
    return bool(_LEAK.fullmatch(_words(name))) and not _HISTORY.fullmatch(_words(name))


def names_things(name: str) -> bool:
    """Whether a column of this name holds shops, products, kinds of payment and the like."""
    return bool(_THING.fullmatch(_words(name)))


def names_people(name: str) -> bool:
    return excluded_by_name(name) in ("personal", "an id") and not names_things(name)


def excluded_by_name(name: str) -> str | None:
    """Why a column of this name is not a feature by default, or None if it may be one."""
    words = _words(name)
    if _FACT.fullmatch(words):
        return None
    if _PERSONAL.fullmatch(words) and not _BUSINESS.fullmatch(words):
        return "personal"
    if _IDENTIFIER.fullmatch(words):
        return "an id"
    return "a date or time" if _DATE.fullmatch(words) else None
