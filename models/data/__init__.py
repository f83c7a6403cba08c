"""Training examples: ensembles with exact labels, synthesized from solo voices or cut from multitracks."""
