#!/bin/sh
# Fills $2 with a shell and iptables from the Debian root in $1, and with the kube-proxy in $3.
set -eu
programs='/usr/bin/dash /usr/bin/sleep /usr/bin/tail /usr/sbin/xtables-nft-multi'
extensions=/usr/lib/x86_64-linux-gnu/xtables
libraries=$(chroot "$1" sh -c "ldd $programs $extensions/*" | grep -o '/[^ ]* (' | tr -d ' (' | sort -u)
for path in $programs $extensions $libraries; do echo ".$path"; done |
  tar -C "$1" --dereference -cT - | tar -C "$2" -x
ln -s dash "$2/usr/bin/sh"
for name in iptables ip6tables; do
  for suffix in '' -save -restore; do ln -s xtables-nft-multi "$2/usr/sbin/$name$suffix"; done
done
install -D "$3" "$2/usr/local/bin/kube-proxy"
