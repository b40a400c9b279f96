<?xml version="1.0" encoding="UTF-8"?>
<!-- A = Q R by Householder reflections. R replaces the upper triangle of A, and the reflectors V
     the rest. Step k applies I - V T' V' to each block column on its right, block by block. -->
<net format="1" name="qr">
  <matrix name="A" rows="p" columns="q"/>
  <!-- For each block column: its triangular factor, and room for V' times that column. -->
  <matrix name="T" rows="1" columns="q"/>
  <matrix name="W" rows="1" columns="q"/>

  <!-- (i, j, k): block (i, j) has had the first k steps. -->
  <place name="pending"/>
  <!-- (i, j, k): in step k, W[0,j] sums the blocks above row i. -->
  <place name="sum"/>
  <!-- (i, j, k): block (i, j) is in that sum. -->
  <place name="summed"/>
  <place name="V" final="true"/>
  <!-- (k, j): block (k, j) of R is complete, and W[0,j] is ready for the blocks below it. -->
  <place name="R" final="true"/>
  <tokens place="pending" colour="i, j, 0" for="j in 0..q, i in 0..p"/>

  <transition name="panel" routine="geqrt" on="cpu" writes="A[k..p,k] T[0,k]">
    <take place="pending" colour="k, k, k"/>
    <take place="pending" colour="i, k, k" for="i in k+1..p"/>
    <give place="V" colour="i, k" for="i in k..p"/>
  </transition>

  <!-- It waits for the whole column, whose last updates read W[0,j]. -->
  <transition name="open" routine="larfb_open" on="cpu gpu" guard="j > k"
              reads="A[k,k] A[k,j]" writes="W[0,j]">
    <take place="pending" colour="k, j, k"/>
    <read place="pending" colour="i, j, k" for="i in k+1..p"/>
    <read place="V" colour="k, k"/>
    <give place="sum" colour="k+1, j, k"/>
  </transition>

  <transition name="gather" routine="larfb_gather" on="cpu gpu"
              reads="A[i,k] A[i,j]" writes="W[0,j]">
    <take place="sum" colour="i, j, k"/>
    <take place="pending" colour="i, j, k"/>
    <read place="V" colour="i, k"/>
    <give place="sum" colour="i+1, j, k"/>
    <give place="summed" colour="i, j, k"/>
  </transition>

  <transition name="close" routine="larfb_close" on="cpu gpu"
              reads="A[k,k] T[0,k]" writes="W[0,j] A[k,j]">
    <take place="sum" colour="p, j, k"/>
    <read place="V" colour="k, k"/>
    <give place="R" colour="k, j"/>
  </transition>

  <transition name="update" routine="larfb_update" on="cpu gpu"
              reads="A[i,k] W[0,j]" writes="A[i,j]">
    <take place="summed" colour="i, j, k"/>
    <read place="V" colour="i, k"/>
    <read place="R" colour="k, j"/>
    <give place="pending" colour="i, j, k+1"/>
  </transition>
</net>
