#!/bin/sh
# Usage: cluster.sh NODES COMMAND...
# Runs COMMAND beside NODES hosts (n1, n2, ...) that are network namespaces on one bridge.
# HPC_TEST_LINK_RATE, such as 1gbit, limits what each host can send.
# It needs no privileges, and everything vanishes when COMMAND ends.
set -eu
if [ "${1:-}" != --inside ]; then
    exec unshare -Urnm sh "$0" --inside "$@"
fi
nodes=$2
shift 2
PATH=$PATH:/usr/sbin:/sbin

mount -t tmpfs tmpfs /run
ip link set lo up
ip link add mpi0 type bridge
ip address add 10.77.0.254/24 dev mpi0
ip link set mpi0 up
printf '127.0.0.1 localhost\n10.77.0.254 %s\n' "$(uname -n)" >/run/hosts
for node in $(seq "$nodes"); do
    ip netns add "n$node"
    ip link add "port$node" type veth peer name mpi0 netns "n$node"
    ip link set "port$node" master mpi0 up
    ip -n "n$node" address add "10.77.0.$node/24" dev mpi0
    ip -n "n$node" link set mpi0 up
    ip -n "n$node" link set lo up
    if [ -n "${HPC_TEST_LINK_RATE:-}" ]; then
        tc -n "n$node" qdisc add dev mpi0 root tbf rate "$HPC_TEST_LINK_RATE" burst 128kb latency 50ms
    fi
    echo "10.77.0.$node n$node" >>/run/hosts
done
mount --bind /run/hosts /etc/hosts
exec "$@"
