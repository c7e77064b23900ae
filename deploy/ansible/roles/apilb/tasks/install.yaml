- name: Copy the package
  ansible.builtin.copy:
    src: '{{ apilb_package }}'
    dest: /var/cache/apilb{{ apilb_package | splitext | last }}
    mode: '0644'
  register: apilb_copy

- name: Install the .rpm
  ansible.builtin.dnf:
    name: /var/cache/apilb.rpm
    disable_gpg_check: '{{ not apilb_check_signature | bool }}'
  when: apilb_package.endswith('.rpm') and not (ansible_check_mode and apilb_copy is changed)

- name: Install the .deb
  ansible.builtin.apt:
    deb: /var/cache/apilb.deb
  when: not apilb_package.endswith('.rpm') and not (ansible_check_mode and apilb_copy is changed)
