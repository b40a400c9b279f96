<?xml version="1.0" encoding="UTF-8"?>
<!-- C = A B. Each block of C is a chain of products, and the chains are independent. -->
<net format="1" name="gemm">
  <matrix name="A" rows="p" columns="r"/>
  <matrix name="B" rows="r" columns="q"/>
  <matrix name="C" rows="p" columns="q"/>

  <!-- (i, j, k): block (i, j) of C holds its first k products. -->
  <place name="partial"/>
  <place name="done" final="true"/>
  <tokens place="partial" colour="i, j, 0" for="j in 0..q, i in 0..p"/>

  <transition name="first" routine="gemm" on="cpu gpu" reads="A[i,0] B[0,j]" writes="C[i,j]">
    <take place="partial" colour="i, j, 0"/>
    <give place="partial" colour="i, j, 1" if="r > 1"/>
    <give place="done" colour="i, j" if="r == 1"/>
  </transition>

  <transition name="add" routine="gemm_add" on="cpu gpu" guard="k > 0"
              reads="A[i,k] B[k,j]" writes="C[i,j]">
    <take place="partial" colour="i, j, k"/>
    <give place="partial" colour="i, j, k+1" if="r > k+1"/>
    <give place="done" colour="i, j" if="r == k+1"/>
  </transition>
</net>
