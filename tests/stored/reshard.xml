<algo name="reshard" proto="Simple" nchannels="1" nchunksperloop="7" ngpus="4" coll="custom" inplace="0" outofplace="1" minBytes="0" maxBytes="1073741824">
  <tutti version="1" collective="reshard" chunks="1">
    <from shape="6x8" mesh="[[0,2],[1,3]]" placements="P(avg),S(0:2,4)"/>
    <slice of="1:6,7:0:-2"/>
    <to shape="4x5" mesh="[[0,2],[1,3]]" placements="SS(0,2),R"/>
    <rank id="0" inputs="1" outputs="4">
      <input part="0" offset="15" counts="4" strides="-2"/>
      <output part="0" offset="0" counts="4" strides="1">
        <source rank="0" ranks="2" part="0"/>
      </output>
      <output part="1" offset="4" counts="1" strides="1">
        <source rank="2" ranks="2" part="0"/>
      </output>
      <output part="2" offset="5" counts="2" strides="1">
        <source rank="2" ranks="2" part="3"/>
      </output>
      <output part="3" offset="7" counts="3" strides="1">
        <source rank="2" ranks="2" part="4"/>
      </output>
    </rank>
    <rank id="1" inputs="1" outputs="4">
      <input part="0" offset="15" counts="4" strides="-2"/>
      <output part="0" offset="0" counts="3" strides="1">
        <source rank="2" ranks="2" part="1"/>
      </output>
      <output part="1" offset="3" counts="2" strides="1">
        <source rank="2" ranks="2" part="2"/>
      </output>
      <output part="2" offset="5" counts="1" strides="1">
        <source rank="2" ranks="2" part="5"/>
      </output>
      <output part="3" offset="6" counts="4" strides="1">
        <source rank="2" ranks="2" part="6"/>
      </output>
    </rank>
    <rank id="2" inputs="7" outputs="4">
      <input part="0" offset="7" counts="1" strides="1"/>
      <input part="1" offset="5" counts="3" strides="-2"/>
      <input part="2" offset="15" counts="2" strides="-2"/>
      <input part="3" offset="11" counts="2" strides="-2"/>
      <input part="4" offset="23" counts="3" strides="-2"/>
      <input part="5" offset="17" counts="1" strides="1"/>
      <input part="6" offset="31" counts="4" strides="-2"/>
      <output part="0" offset="0" counts="4" strides="1">
        <source rank="0" ranks="2" part="0"/>
      </output>
      <output part="1" offset="4" counts="1" strides="1">
        <source rank="2" ranks="2" part="0"/>
      </output>
      <output part="2" offset="5" counts="2" strides="1">
        <source rank="2" ranks="2" part="3"/>
      </output>
      <output part="3" offset="7" counts="3" strides="1">
        <source rank="2" ranks="2" part="4"/>
      </output>
    </rank>
    <rank id="3" inputs="7" outputs="4">
      <input part="0" offset="7" counts="1" strides="1"/>
      <input part="1" offset="5" counts="3" strides="-2"/>
      <input part="2" offset="15" counts="2" strides="-2"/>
      <input part="3" offset="11" counts="2" strides="-2"/>
      <input part="4" offset="23" counts="3" strides="-2"/>
      <input part="5" offset="17" counts="1" strides="1"/>
      <input part="6" offset="31" counts="4" strides="-2"/>
      <output part="0" offset="0" counts="3" strides="1">
        <source rank="2" ranks="2" part="1"/>
      </output>
      <output part="1" offset="3" counts="2" strides="1">
        <source rank="2" ranks="2" part="2"/>
      </output>
      <output part="2" offset="5" counts="1" strides="1">
        <source rank="2" ranks="2" part="5"/>
      </output>
      <output part="3" offset="6" counts="4" strides="1">
        <source rank="2" ranks="2" part="6"/>
      </output>
    </rank>
  </tutti>
  <gpu id="0" i_chunks="1" o_chunks="4" s_chunks="0">
    <tb id="0" send="2" recv="1" chan="0">
      <step s="0" type="rrcs" srcbuf="i" srcoff="0" dstbuf="o" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="1" send="-1" recv="2" chan="0">
      <step s="0" type="r" srcbuf="o" srcoff="1" dstbuf="o" dstoff="1" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="r" srcbuf="o" srcoff="2" dstbuf="o" dstoff="2" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="2" type="r" srcbuf="o" srcoff="3" dstbuf="o" dstoff="3" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
  </gpu>
  <gpu id="1" i_chunks="1" o_chunks="4" s_chunks="0">
    <tb id="0" send="0" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="i" srcoff="0" dstbuf="i" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="1" send="-1" recv="3" chan="0">
      <step s="0" type="r" srcbuf="o" srcoff="0" dstbuf="o" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="r" srcbuf="o" srcoff="1" dstbuf="o" dstoff="1" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="2" type="r" srcbuf="o" srcoff="2" dstbuf="o" dstoff="2" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="3" type="r" srcbuf="o" srcoff="3" dstbuf="o" dstoff="3" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
  </gpu>
  <gpu id="2" i_chunks="7" o_chunks="4" s_chunks="0">
    <tb id="0" send="0" recv="3" chan="0">
      <step s="0" type="rrcs" srcbuf="i" srcoff="0" dstbuf="o" dstoff="1" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="rrcs" srcbuf="i" srcoff="3" dstbuf="o" dstoff="2" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="2" type="rrcs" srcbuf="i" srcoff="4" dstbuf="o" dstoff="3" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="1" send="-1" recv="0" chan="0">
      <step s="0" type="r" srcbuf="o" srcoff="0" dstbuf="o" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="2" send="3" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="i" srcoff="1" dstbuf="i" dstoff="1" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="s" srcbuf="i" srcoff="2" dstbuf="i" dstoff="2" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="2" type="s" srcbuf="i" srcoff="5" dstbuf="i" dstoff="5" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="3" type="s" srcbuf="i" srcoff="6" dstbuf="i" dstoff="6" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
  </gpu>
  <gpu id="3" i_chunks="7" o_chunks="4" s_chunks="0">
    <tb id="0" send="1" recv="2" chan="0">
      <step s="0" type="rrcs" srcbuf="i" srcoff="1" dstbuf="o" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="rrcs" srcbuf="i" srcoff="2" dstbuf="o" dstoff="1" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="2" type="rrcs" srcbuf="i" srcoff="5" dstbuf="o" dstoff="2" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="3" type="rrcs" srcbuf="i" srcoff="6" dstbuf="o" dstoff="3" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
    <tb id="1" send="2" recv="-1" chan="0">
      <step s="0" type="s" srcbuf="i" srcoff="0" dstbuf="i" dstoff="0" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="1" type="s" srcbuf="i" srcoff="3" dstbuf="i" dstoff="3" cnt="1" depid="-1" deps="-1" hasdep="0"/>
      <step s="2" type="s" srcbuf="i" srcoff="4" dstbuf="i" dstoff="4" cnt="1" depid="-1" deps="-1" hasdep="0"/>
    </tb>
  </gpu>
</algo>
