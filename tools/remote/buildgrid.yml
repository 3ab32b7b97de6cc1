# BuildGrid's settings for `grid start`, which fills in the variables.
server:
  - !channel
    address: 127.0.0.1:${port}
    insecure-mode: true

grpc-server-options:
  grpc.so_reuseport: 0

authorization:
  method: none

monitoring:
  enabled: false

connections:
  - !sql-connection &sql
    connection-string: ${database}

storages:
  - !disk-storage &storage
    path: ${storage}

caches:
  - !lru-action-cache &cache
    storage: *storage
    max-cached-refs: 100000
    allow-updates: true
    cache-failed-actions: false

schedulers:
  - !sql-scheduler &scheduler
    sql: *sql
    storage: *storage
    action-cache: *cache
    poll-interval: 0.1
    property-set: !dynamic-property-set
      match-property-keys: [Pool]
    assigners:
      # By default, an action that finds every worker busy waits five seconds more.
      - !priority-age-assigner
        interval: 0.1
        failure-backoff: 0.5
        jitter-factor: 0.1

instances:
  - name: ""
    services:
      - !action-cache
        cache: *cache
      - !execution
        scheduler: *scheduler
      - !cas
        storage: *storage
      - !bytestream
        storage: *storage

# Each action that a client waits for holds a thread.
thread-pool-size: 300
