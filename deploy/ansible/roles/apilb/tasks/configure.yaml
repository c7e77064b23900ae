# Otherwise `apilb adopt` would add one, and every run would take it out again.
- name: Check that the settings name a source of servers
  ansible.builtin.assert:
    that: apilb_config.keys() | intersect(sources) | length > 0
    fail_msg: apilb_config needs one of {{ sources | join(', ') }}
    quiet: true
  vars:
    sources: [discover, backend, dns, backendsFile, curator]

- name: Write the settings
  ansible.builtin.copy:
    content: '{{ apilb_config | to_nice_yaml }}'
    dest: /etc/apilb/config.yaml
    mode: '0644'
    validate: apilb check --config-only --config %s
  register: apilb_settings

- name: Apply them, if apilb is running
  ansible.builtin.command: systemctl try-reload-or-restart apilb.service
  when: apilb_settings is changed
