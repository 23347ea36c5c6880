#!/usr/bin/env bash
# A one-node SLURM with two fake GPUs, in the current directory. Start it in new network and
# process namespaces: it then has only a loopback interface, and ends with this script.
set -eu
here=$PWD
ip link set lo up
# With 127.0.0.1 alone, getaddrinfo takes the machine to have no IPv4.
ip address add 127.0.0.2/8 dev lo

mkdir state spool
mknod gpu0 c 1 3
mknod gpu1 c 1 5
echo "Name=gpu File=$here/gpu[0-1]" >gres.conf
cat >"$SLURM_CONF" <<END
ClusterName=bench
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$here/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$here/state
SlurmdSpoolDir=$here/spool
SlurmctldPidFile=$here/controller.pid
SlurmdPidFile=$here/node.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SchedulerParameters=batch_sched_delay=0
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8192 Gres=gpu:2
PartitionName=main Nodes=localhost Default=YES State=UP
END

mungekey --create --keyfile munge.key
munged --foreground --force --key-file "$here/munge.key" --socket "$here/munge.sock" \
  --pid-file "$here/munge.pid" --seed-file "$here/munge.seed" &
until [[ -S munge.sock ]]; do sleep 0.1; done
slurmctld -D &
slurmd -D -N localhost &
until [[ $(sinfo --noheader --format=%T) == idle ]]; do sleep 0.2; done
touch ready
wait
