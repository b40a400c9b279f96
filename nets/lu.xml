<?xml version="1.0" encoding="UTF-8"?>
<!-- P A = L U, with partial pivoting over whole columns. L and U replace A. -->
<net format="1" name="lu">
  <matrix name="A" rows="p" columns="q"/>
  <!-- One column: the row that each row was exchanged with. -->
  <matrix name="P" rows="p" columns="1"/>

  <!-- (i, j, k): block (i, j) has had the first k steps. -->
  <place name="pending"/>
  <!-- (i, j, k): it has also had the row exchanges of step k. -->
  <place name="swapped"/>
  <!-- (k): the pivots of step k are known. -->
  <place name="pivots" final="true"/>
  <!-- (i, k): block (i, k) of L, without the row exchanges of later steps. -->
  <place name="L" final="true"/>
  <place name="U" final="true"/>
  <tokens place="pending" colour="i, j, 0" for="j in 0..q, i in 0..p"/>

  <transition name="panel" routine="getrf" on="cpu" writes="A[k..p,k] P[k,0]">
    <take place="pending" colour="k, k, k"/>
    <take place="pending" colour="i, k, k" for="i in k+1..p"/>
    <give place="pivots" colour="k"/>
    <give place="L" colour="i, k" for="i in k..p"/>
  </transition>

  <transition name="swap" routine="laswp" on="cpu gpu" guard="j > k"
              reads="P[k,0]" writes="A[k..p,j]">
    <take place="pending" colour="k, j, k"/>
    <take place="pending" colour="i, j, k" for="i in k+1..p"/>
    <read place="pivots" colour="k"/>
    <give place="swapped" colour="i, j, k" for="i in k..p"/>
  </transition>

  <transition name="trsm" routine="trsm_unit" on="cpu gpu" reads="A[k,k]" writes="A[k,j]">
    <take place="swapped" colour="k, j, k"/>
    <read place="L" colour="k, k"/>
    <give place="U" colour="k, j"/>
  </transition>

  <transition name="gemm" routine="gemm_sub" on="cpu gpu" guard="i > k"
              reads="A[i,k] A[k,j]" writes="A[i,j]">
    <take place="swapped" colour="i, j, k"/>
    <read place="L" colour="i, k"/>
    <read place="U" colour="k, j"/>
    <give place="pending" colour="i, j, k+1"/>
  </transition>

  <!-- After the last step, each block column of L gets the row exchanges that came after it. -->
  <transition name="reorder" routine="laswp" on="cpu gpu" guard="min(p,q) > k+1"
              reads="P[k+1..min(p,q),0]" writes="A[k+1..p,k]">
    <take place="L" colour="k+1, k"/>
    <take place="L" colour="i, k" for="i in k+2..p"/>
    <read place="pivots" colour="s" for="s in k+1..min(p,q)"/>
    <read place="U" colour="p-1, j" for="j in p..q"/>
  </transition>
</net>
