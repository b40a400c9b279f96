<?xml version="1.0" encoding="UTF-8"?>
<!-- A = L L'. L replaces the lower triangle of A. -->
<net format="1" name="cholesky">
  <matrix name="A" rows="q" columns="q"/>

  <!-- (i, j, k): block (i, j) has had the updates of the first k block columns. -->
  <place name="pending"/>
  <!-- (i, j): block (i, j) of L is complete. -->
  <place name="L" final="true"/>
  <tokens place="pending" colour="i, j, 0" for="j in 0..q, i in j..q"/>

  <transition name="potrf" routine="potrf" on="cpu" writes="A[k,k]">
    <take place="pending" colour="k, k, k"/>
    <give place="L" colour="k, k"/>
  </transition>

  <transition name="trsm" routine="trsm" on="cpu gpu" guard="i > k" reads="A[k,k]" writes="A[i,k]">
    <take place="pending" colour="i, k, k"/>
    <read place="L" colour="k, k"/>
    <give place="L" colour="i, k"/>
  </transition>

  <transition name="syrk" routine="syrk" on="cpu gpu" guard="i > k" reads="A[i,k]" writes="A[i,i]">
    <take place="pending" colour="i, i, k"/>
    <read place="L" colour="i, k"/>
    <give place="pending" colour="i, i, k+1"/>
  </transition>

  <transition name="gemm" routine="gemm_sub_nt" on="cpu gpu" guard="i > j and j > k"
              reads="A[i,k] A[j,k]" writes="A[i,j]">
    <take place="pending" colour="i, j, k"/>
    <read place="L" colour="i, k"/>
    <read place="L" colour="j, k"/>
    <give place="pending" colour="i, j, k+1"/>
  </transition>
</net>
