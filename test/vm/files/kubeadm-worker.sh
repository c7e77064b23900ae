#!/bin/sh
# Makes the guest a machine that is ready for `kubeadm join`. $1 is the Kubernetes version.
set -eu
rm /etc/kubernetes/kubelet.conf
ln -s /mnt/kubelet /mnt/kubeadm /usr/local/bin
echo 1 >/proc/sys/net/ipv4/ip_forward

mkdir -p /etc/systemd/system/kubelet.service.d /etc/cni/net.d /opt/cni
cat >/etc/systemd/system/kubelet.service.d/10-kubeadm.conf <<'END'
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=
ExecStart=/mnt/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
END
systemctl enable kubelet

# A node is Ready only with a network plug-in.
ln -s /usr/lib/cni /opt/cni/bin
cat >/etc/cni/net.d/10-pods.conflist <<'END'
{ "cniVersion": "0.4.0", "name": "pods", "plugins": [
  { "type": "bridge", "isGateway": true, "ipam": { "type": "host-local", "subnet": "10.244.0.0/24" } }
] }
END

ctr -n k8s.io images import /mnt/pod.image
ctr -n k8s.io images tag docker.io/library/pause:test "registry.k8s.io/kube-proxy:$1"
