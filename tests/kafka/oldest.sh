# shellcheck shell=bash disable=SC2154 # The variables come from `broker`, which sources this.
# The oldest Kafka that wasmill supports, and the ZooKeeper that it needs.

is_oldest() { grep -qs ^zookeeper.connect= server.properties; }

set_up_oldest() {
  local port
  port=$(free_ports 2)
  cat "$here/oldest/zookeeper.properties" >zookeeper.properties
  echo "clientPort=$((port + 1))" >>zookeeper.properties
  cat "$here"/{,oldest/}server.properties >server.properties
  printf '%s\n' "listeners=PLAINTEXT://127.0.0.1:$port" "zookeeper.connect=127.0.0.1:$((port + 1))" >>server.properties
  echo "WASMILL_TEST_BROKERS=127.0.0.1:$port" >./env
}

# Succeeds once ZooKeeper serves and lists no broker. It keeps the registration of
# one that crashed until its session expires, and Kafka exits if it finds that.
zookeeper_ready() {
  local dump
  gone && die "ZooKeeper exited during start-up (log: $PWD/zookeeper.log)"
  dump=$(
    exec 2>/dev/null 3<>"/dev/tcp/127.0.0.1/$(sed -n 's/^clientPort=//p' zookeeper.properties)" &&
      printf dump >&3 && timeout 2 cat <&3
  ) && [[ $dump == *'Sessions with Ephemerals'* && $dump != */brokers/ids/* ]]
}

start_zookeeper() {
  running zookeeper || launch zookeeper zookeeper.log "${quick_jvm[@]}" -Dzookeeper.jmx.log4j.disable=true \
    org.apache.zookeeper.server.quorum.QuorumPeerMain
  wait_for 60 zookeeper_ready || die "ZooKeeper was not ready within 60 s (log: $PWD/zookeeper.log)"
}
