"""The fault harness. It shares no code with the engine, and docs/how-it-works/reliability.md has its results.

Three nodes and three brokers run on loopback, with 3 replicas and `min.insync.replicas = 2`. Only the nodes and the CLI
reach the brokers through a proxy. The subscriptions cover each ordering, steps, and a `cluster:` handler with a canary.
None has `[batch]`, since the probe takes one message at a time. Of the messages, one in 500 is rejected, one in 500
fails once, one in 500 is slow, and one in 10,000 traps.

`catalog` lists the faults, `inject` carries them out, and `checker` and `state_checker` have the rules.
"""
