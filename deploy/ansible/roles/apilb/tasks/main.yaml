- name: Install apilb
  ansible.builtin.import_tasks: install.yaml
  when: apilb_package | length > 0 and not apilb_undo | bool

- name: Configure apilb
  ansible.builtin.import_tasks: configure.yaml
  when: apilb_config | length > 0 and not apilb_undo | bool

- name: Move the kubelet
  ansible.builtin.command:
    argv: >-
      {{ ['apilb', 'adopt', '--json'] + apilb_adopt_flags
         + (['--undo'] if apilb_undo | bool else [])
         + (['--dry-run'] if ansible_check_mode else []) }}
  register: apilb_adoption
  changed_when: apilb_adoption.rc == 0 and (apilb_adoption.stdout | from_json).changed
  check_mode: false
  # In check mode, the apilb that would run may not be there yet.
  when: not (ansible_check_mode and apilb_copy is changed)
