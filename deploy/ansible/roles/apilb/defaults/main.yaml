# A .deb or .rpm on the machine that runs Ansible. Empty if the nodes have apilb already.
apilb_package: ''
# Whether dnf insists on a signature. The .rpm has none unless you sign it.
apilb_check_signature: false

# The whole of /etc/apilb/config.yaml, which must then name a source of servers. Empty leaves the
# file to `apilb adopt`.
apilb_config: {}

# More flags for `apilb adopt`, such as [--timeout, 2m].
apilb_adopt_flags: []
# Move the kubelets back to their earlier server.
apilb_undo: false
