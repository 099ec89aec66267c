# Installs or upgrades the chart on each cluster of the inventory. Needs helm, and
# oc (or `-e kube_cli=kubectl`). `-e wait_for_pods=false` returns without waiting.
- name: Install the Cluster Autoscaler with asg-provider
  hosts: clusters
  connection: local
  gather_facts: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    target_namespace: openshift-autoscaler
    release: asg-provider
  environment:
    KUBECONFIG: "{{ kubeconfig | expanduser }}"
  tasks:
    - name: Create the namespace
      ansible.builtin.command:
        argv: ["{{ kube_cli | default('oc') }}", apply, "--filename={{ playbook_dir }}/namespace.yaml"]
      register: applied
      changed_when: "'unchanged' not in applied.stdout"

    - name: Read the installed release, if any
      ansible.builtin.command:
        argv: [helm, get, manifest, "{{ release }}", "--namespace={{ target_namespace }}"]
      register: before
      changed_when: false
      failed_when: "before.rc != 0 and 'release: not found' not in before.stderr"

    - name: Install the chart
      ansible.builtin.command:
        argv:
          - helm
          - upgrade
          - --install
          - "{{ release }}"
          - "{{ playbook_dir }}/../chart"
          - --namespace={{ target_namespace }}
          - --values={{ playbook_dir }}/values.yaml
          - --values=-
          - --wait={{ wait_for_pods | default(true) | bool | lower }}
          - --output=json
        stdin: "{{ chart_values | to_json }}"
      register: after
      changed_when: after.rc == 0 and (after.stdout | from_json).manifest | trim != before.stdout | trim
