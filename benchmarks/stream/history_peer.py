"""A tuned consumer of Sparkov that keeps each card's sums in a dict, and scores with the same forest in onnxruntime.

    python history_peer.py NAME MODEL THRESHOLD CATEGORIES BATCH

Its dict dies with it. It keeps no ledger or reasons, reads no labels, and takes records in the order that they come.
"""

import os
import sys
from array import array
from math import cos, exp, log1p, sin, tau

import msgspec
import numpy as np
import onnxruntime
import redis
from confluent_kafka import Consumer

name, model, threshold, categories, batch = sys.argv[1:]
PLACES = {category: place for place, category in enumerate(msgspec.json.decode(categories))}
USUAL_AMOUNTS = np.array(list(msgspec.json.decode(categories).values()))
DAY, IDLE, NO_FRAUDS = 86_400.0, 90 * 86_400.0, (0.0, 74.0, 74.0, 74.0, 0.0, 0.0, 0.0, 0.0)
TUNING = {"fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 100, "queued.max.messages.kbytes": 16384}


class Payment(msgspec.Struct, gc=False):
    transaction_id: str
    event_time: float
    cc_num: str
    amt: float
    category: str


def remember(payments: list[Payment], cards: dict[str, tuple]) -> np.ndarray:
    """What must be done record by record. The rest is left to numpy."""
    rows = array("d")
    for payment in payments:
        now, amount, kind = payment.event_time, payment.amt, PLACES[payment.category]
        card = cards.get(payment.cc_num) or (now - IDLE, now, [0] * len(PLACES), *[0.0] * 21)
        (
            then,
            first,
            kinds,
            n6,
            nd,
            nw,
            nm,
            nh,
            sh,
            s6,
            sd,
            sw,
            sm,
            mh,
            m6,
            md,
            l1,
            l2,
            x,
            y,
            last,
            before,
            gap,
            seen,
        ) = card
        since = now - then if now > then else 0.0
        h, k, d = exp(-since / 3600), exp(-since / 21_600), exp(-since / DAY)
        w, m = exp(-since / 604_800), exp(-since / 2_592_000)
        nh, n6, nd, nw, nm = nh * h, n6 * k, nd * d, nw * w, nm * m
        sh, s6, sd, sw, sm = sh * h, s6 * k, sd * d, sw * w, sm * m
        mh, m6, md, l1, l2, x, y = mh * h, m6 * k, md * d, l1 * m, l2 * m, x * m, y * m
        logged, angle = log1p(amount), tau * now / DAY
        rows.fromlist([nh, n6, nd, nw, nm, sh, s6, sd, sw, sm, mh, m6, md, l1, l2, x, y, last, before, since, gap,
                       now, first, amount, kind, kinds[kind], seen])  # fmt: skip
        kinds[kind] += 1
        cards[payment.cc_num] = (
            now, first, kinds, n6 + 1, nd + 1, nw + 1, nm + 1, nh + 1,
            sh + amount, s6 + amount, sd + amount, sw + amount, sm + amount,
            mh if mh > amount else amount, m6 if m6 > amount else amount, md if md > amount else amount,
            l1 + logged, l2 + logged * logged, x + cos(angle), y + sin(angle), amount, last, since, seen + 1,
        )  # fmt: skip
    return np.frombuffer(rows).reshape(len(payments), -1).T


def inputs(kept: np.ndarray) -> np.ndarray:
    counts, spent, largest = kept[:5], kept[5:10], kept[10:13]
    l1, l2, x, y, last, before, since, gap, now, first, amount, kind, alike, seen = kept[13:]
    weight, known, angle = counts[4] + 1e-9, (now - first) / DAY, tau * now / DAY
    days = np.maximum(np.expm1(-known) - 30 * np.expm1(-known / 30), 1)
    spread = np.sqrt(np.maximum(l2 / weight - (l1 / weight) ** 2, 0))
    logged, hour, usual = np.log1p(amount), now // 3600 % 24, USUAL_AMOUNTS[kind.astype(int)].T
    columns = [
        *(amount, hour, (now // DAY + 3) % 7, *(kind == np.arange(len(PLACES))[:, None])),
        *(*(spent[:4] + amount), (spent[2] + amount) / ((spent[4] - spent[2]) / days + 10)),
        *(*counts[1:4], (counts[2] + 1) / ((counts[4] - counts[2]) / days + 0.5)),
        *(amount, (logged - l1 / weight) / (spread + 0.3)),
        *(*(spent / (counts + 0.01))[[0, 1, 2, 4]], *largest, last, before, since, gap),
        *(alike / np.maximum(seen, 1), (logged - usual[0]) / (usual[1] + 0.1), usual[0]),
        *((np.cos(angle) * x + np.sin(angle) * y) / weight, hour, known),
        *(np.full(len(now), value) for value in NO_FRAUDS),
    ]
    return np.array(columns, np.float32).T.copy()


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session, store = onnxruntime.InferenceSession(model, options), redis.Redis.from_url(os.environ["TAUWATCH_REDIS"])
    group = {"bootstrap.servers": os.environ["TAUWATCH_KAFKA"], "group.id": f"{name}-{os.getpid()}"}
    consumer, cards = Consumer(group | TUNING | {"auto.offset.reset": "earliest"}), {}
    consumer.subscribe([f"{name}.transactions"])
    decode = msgspec.json.Decoder(Payment).decode
    while True:
        if payments := [decode(message.value()) for message in consumer.consume(int(batch), 0.1)]:
            scores = session.run(None, {"X": inputs(remember(payments, cards))})[0][:, 0]
            pipeline = store.pipeline(transaction=False)
            for row in np.flatnonzero(scores >= float(threshold)).tolist():
                payment = payments[row]
                alert = {"transaction_id": payment.transaction_id, "score": float(scores[row]), "amount": payment.amt}
                pipeline.xadd(f"{{{name}}}:alerts", alert)
            pipeline.hincrby(f"{{{name}}}:counts", "scored", len(payments))
            pipeline.execute()


main()
