Import:
  - configs/synssl/metafile.yml
  - configs/selftrain/metafile.yml
  - configs/geometry/metafile.yml
  - configs/sim2real/metafile.yml
  - configs/benchmarks/metafile.yml
