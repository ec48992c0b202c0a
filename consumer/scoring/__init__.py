"""The scoring service: records from Kafka go in; alerts, ledger blocks and dead letters come out, each exactly once.

Read `service` first, for the loop. It hands each batch to `assignment`, which has `batch` score it and then commits the
result to Redis together with the offsets. Where the pipeline publishes decisions, `publisher` then sends them to Kafka.
"""
