from substrate_policies.crossguard import serve

serve("hardening")
