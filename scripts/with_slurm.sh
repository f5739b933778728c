#!/usr/bin/env bash
# Starts a one-node Slurm, runs a command that can submit jobs to it, and stops it again.
#
#   apt-get install --no-install-recommends slurmctld slurmd slurm-client munge
#   sudo scripts/with_slurm.sh .venv/bin/python scripts/check_slurm.py
#
# It needs root. Everything runs in new namespaces: the only network is a private loopback, and
# every daemon and job ends with this script. The machine's own Slurm settings are not used.
set -euo pipefail
if (($# == 0)); then
  echo "usage: $0 COMMAND [ARGUMENT...]" >&2
  exit 2
fi
export PATH="$PATH:/usr/sbin"
if [[ -z ${RUNNER_SLURM_STATE:-} ]]; then
  for program in slurmctld slurmd sbatch munged mungekey setpriv unshare ip; do
    command -v "$program" >/dev/null || { echo "$program is not installed; see $0" >&2; exit 2; }
  done
  RUNNER_SLURM_STATE=$(mktemp -d)
  export RUNNER_SLURM_STATE
  trap 'rm -rf "$RUNNER_SLURM_STATE"' EXIT
  setpriv --pdeathsig KILL unshare --net --uts --pid --mount-proc --kill-child "$0" "$@"
  exit
fi

state=$RUNNER_SLURM_STATE
ip link set lo up
# Slurm's name look-ups ignore 127.0.0.1 on a machine that has no other address.
ip address add 127.0.0.2/8 dev lo
hostname localhost
chmod 755 "$state"
mkdir "$state/controller" "$state/node"
mungekey --create --keyfile "$state/munge.key"
munged --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
  --log-file "$state/munge.log" --seed-file "$state/munge.seed"

export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<CONF
ClusterName=loopback
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
# A requeued job waits until its credential has expired.
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MpiDefault=none
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=$(nproc)
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
slurmctld
slurmd
for _ in $(seq 60); do
  if [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; then
    "$@"
    exit
  fi
  sleep 0.5
done
echo "Slurm did not start:" >&2
tail -n 20 "$state"/*.log >&2
exit 1
