#!/usr/bin/env bash
# Runs a one-machine Slurm on loopback, with all its files in FOLDER, until it is stopped.
# Needs Debian's slurm-wlm and munge. Use it from another shell with SLURM_CONF=FOLDER/slurm.conf.
set -euo pipefail
folder=$(realpath "${1:?usage: local_slurm.sh FOLDER [PORT]}")
port=${2:-16817}
export PATH=$PATH:/usr/sbin SLURM_CONF=$folder/slurm.conf
mkdir -p "$folder"/{state,spool}

cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
JobRequeue=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=local Nodes=localhost Default=YES State=UP
CONF

trap 'scancel --me --signal=KILL --full || true; kill $(jobs -p); wait' EXIT
(umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
munged --foreground --force --socket="$folder/munge.socket" --key-file="$folder/munge.key" \
  --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed" &
until [ -S "$folder/munge.socket" ]; do sleep 0.1; done
slurmctld -D -c &
slurmd -D -N localhost &
wait
